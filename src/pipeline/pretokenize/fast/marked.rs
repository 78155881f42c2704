//! Makes spans of the pieces that the general splitter has marked.

use super::fragments::mark_cuts;
use super::spans::Spans;
use super::spelled::mark_spelled_cuts;
use crate::Result;
use crate::base::simd::{Backend, Kernel, Vector};
use crate::pipeline::pretokenize::{Pieces, PreTokenizers};
use crate::text::edges::Edges;
use crate::text::origins::TrackedStr;
use crate::text::regex::table::Marks;
use crate::vocab::adjacency::Adjacency;

impl Spans {
    /// Finds the spans of `view` by any chain of pre-tokenizers. `pieces` is scratch space.
    pub fn split(
        &mut self,
        chain: &PreTokenizers,
        view: TrackedStr,
        edges: Edges,
        adjacency: Option<&Adjacency>,
        pieces: &mut Pieces,
    ) -> Result<()> {
        chain.mark(view, edges, pieces)?;
        self.take_text(&mut pieces.text)?;
        self.finish_text(edges, pieces.marks.has_gaps);
        let marks = &mut pieces.marks;
        let at_words = !chain.gives_bytes();
        Backend::chosen().run(SpansKernel { marks, adjacency, at_words, out: self })
    }
}

struct SpansKernel<'a> {
    marks: &'a mut Marks,
    adjacency: Option<&'a Adjacency>,
    /// See [`mark_cuts`].
    at_words: bool,
    out: &'a mut Spans,
}

impl Kernel for SpansKernel<'_> {
    type Output = Result<()>;

    #[inline(always)]
    fn run<B: Vector>(self) -> Result<()> {
        let Self { marks, adjacency, at_words, out } = self;
        if let Some(adjacency) = adjacency.filter(|_| at_words || !marks.is_ascii) {
            // A cut must be inside a piece, so dropped bytes are ruled out as starts are. So are
            // spaces, which `adjacency` would take for `▁`.
            let padded = out.padded.as_bytes();
            let ruled_out = &mut marks.dropped;
            let words = ruled_out.words_mut().iter_mut().zip(marks.starts.words());
            for ((word, starts), block) in words.zip(padded.as_chunks().0) {
                *word |= starts | B::load(block).equal(b' ');
            }
            let cuts = &mut out.cuts;
            match &adjacency.spelled {
                Some(spelled) => {
                    mark_spelled_cuts::<B>(adjacency, spelled, padded, ruled_out, cuts)
                }
                None => mark_cuts::<B>(adjacency, padded, ruled_out, at_words, false, cuts),
            }
        }
        if marks.has_gaps {
            out.ends.flatten::<B>(&marks.ends, &out.cuts)?;
        } else {
            marks.starts.insert(out.text_len());
        }
        out.starts.flatten::<B>(&marks.starts, &out.cuts)
    }
}
