"""What several test files share: vocabularies, texts and the reference libraries."""
