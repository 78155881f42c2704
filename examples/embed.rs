//! Tokenizes standard input line by line, on one thread and without Python.
//!
//! `cargo run --release --example embed -- tokenizer.json < text.txt`

use std::error::Error;
use std::io;
use std::path::Path;

use huozi::format::{self, LoadOptions};
use huozi::pipeline::decode;
use huozi::{Options, Text, Tokenizer};

fn main() -> Result<(), Box<dyn Error>> {
    let path = std::env::args_os().nth(1).ok_or("usage: embed TOKENIZER < TEXT")?;
    let tokenizer = Tokenizer::new(format::load(Path::new(&path), &LoadOptions::default())?)?;

    // An encoder holds a cache and scratch space, so a thread keeps one for all its calls.
    let (mut encoder, options, mut ids) = (tokenizer.encoder(), Options::default(), Vec::new());
    for line in io::stdin().lines() {
        ids.clear();
        encoder.encode(Text::Utf8(&line?), &options, &mut ids)?;
        let text =
            tokenizer.decoder().decode(tokenizer.spec(), &ids, decode::DecodeOptions::default())?;
        println!("{ids:?} {text:?}");
    }
    Ok(())
}
