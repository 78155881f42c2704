//! Encodes and decodes standard input line by line.
//!
//! `cargo run --release --example embed -- tokenizer.json < text.txt`

use std::error::Error;
use std::io::{self, Write};

use huozi::{Options, Tokenizer};

fn main() -> Result<(), Box<dyn Error>> {
    let path = std::env::args_os().nth(1).ok_or("usage: embed TOKENIZER < TEXT")?;
    let tokenizer = Tokenizer::from_file(path)?;
    let options = Options::default();

    let mut out = io::stdout().lock();
    for line in io::stdin().lines() {
        let ids = tokenizer.encode(&line?, &options)?;
        writeln!(out, "{ids:?} {:?}", tokenizer.decode(&ids)?)?;
    }
    Ok(())
}
