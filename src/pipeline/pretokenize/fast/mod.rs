//! The vector scanner: the splits that real models use, at 64 bytes a step.
//!
//! It gives the same pieces as the general splitter, and cuts them further wherever no token can
//! cross. The results are *spans*, which are what the cache holds. In reading order:
//!
//! | File | Job |
//! |---|---|
//! | `../masks` | a block of text as bit masks, and the arithmetic on them |
//! | `classes` | the masks of non-ASCII characters |
//! | `scanner` | chooses the passes for a chain of pre-tokenizers, and runs them |
//! | `words` | marks pieces at white space and punctuation |
//! | `regex`, `fixes` | mark pieces as the GPT family's regexes do |
//! | `fragments`, `spelled` | mark the cuts inside pieces |
//! | `spans` | turns the marks into positions, and holds the result |
//! | `marked` | does so for the general splitter's marks |

mod classes;
mod fixes;
mod fragments;
mod marked;
mod regex;
mod scanner;
mod spans;
mod spelled;
#[cfg(test)]
mod tests;
mod words;

pub use scanner::Scanner;
pub use spans::{Spans, push_with_markers};
