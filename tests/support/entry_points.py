"""Every way into the engine, for checks that must hold through each."""

BARE = {"add_special_tokens": False}


def every_way(tok, text, **options):
    """The ids of `text`, once every entry point has agreed on them."""
    ids, stream = tok.encode(text, **options), tok.encode_stream(**options)
    assert [id for character in text for id in stream.feed(character)] + stream.finish() == ids
    assert tok.tokenize(text, **options).ids == ids
    assert tok.encode_batch([text], **options).tolist() == [ids]
    assert tok.count(text, **options) == tok.count_batch([text], **options)[0] == len(ids)
    return ids
