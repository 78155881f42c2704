//! Training from texts in memory.

use huozi::training::{Algorithm, Trainer};
use huozi::{Error, Options};

#[test]
fn each_algorithm_learns_the_frequent_words() {
    let texts = vec!["tea pot tea pot tea"; 20];
    let algorithms =
        [Algorithm::Bpe, Algorithm::ClassicBpe, Algorithm::WordPiece, Algorithm::Unigram];
    for algorithm in algorithms {
        let trainer = Trainer::new(algorithm, 300).special_token("<|end|>");
        let tokenizer = trainer.train(&texts).unwrap();
        let options = Options::default().add_special_tokens(false);
        let ids = tokenizer.encode("tea pot", &options).unwrap();
        assert_eq!(ids.len(), 2, "{algorithm:?}");
        assert_eq!(tokenizer.decode(&ids).unwrap(), "tea pot", "{algorithm:?}");
        assert!(tokenizer.is_special(tokenizer.id("<|end|>").unwrap()));
    }
}

#[test]
fn impossible_requests_are_refused() {
    let refused = |trainer: Trainer, text| matches!(trainer.train([text]), Err(Error::Invalid(_)));
    let trainer = || Trainer::new(Algorithm::Bpe, 300);
    assert!(refused(Trainer::new(Algorithm::Bpe, 10), "tea"));
    assert!(refused(trainer(), ""));
    assert!(refused(trainer().special_token(""), "tea"));
    assert!(refused(trainer().special_token("<s>").special_token("<s>"), "tea"));
}
