//! Word lists with UNK folding. Ids are `i32` bit patterns held as `u32`.

#[derive(Clone, Debug)]
pub struct Dictionary;

impl Dictionary {
    /// Calls `emit(id, start, end)`, in bytes, for each token of `text`.
    pub fn encode(&self, _text: &str, _emit: impl FnMut(u32, usize, usize)) {}

    /// Whether any text may be cut between `a` and `b`, UNK folding included.
    pub fn seam(&self, _a: char, _b: char) -> bool {
        false
    }

    /// The length of the longest start of `text` that ends on a token and whose tokens no further
    /// text can change, apart from a final UNK growing.
    pub fn settled(&self, _text: &str) -> usize {
        0
    }

    /// The UNK id, if adjacent unknown characters fold into one.
    pub fn folded_unk(&self) -> Option<u32> {
        None
    }

    pub fn id(&self, _word: &str) -> Option<u32> {
        None
    }

    pub fn word(&self, _id: u32) -> Option<std::borrow::Cow<'_, str>> {
        None
    }

    /// Every word with its id, the UNK key included.
    pub fn entries(&self) -> Vec<(String, u32)> {
        Vec::new()
    }

    /// The number of entries, UNK included.
    pub fn size(&self) -> usize {
        0
    }
}
