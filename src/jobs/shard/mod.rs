//! One task of a sharding job: corpus files in, shards out. `huozi.sharding` plans and joins tasks.
//!
//! What a task writes depends only on its input. A second attempt therefore writes the same bytes
//! to the same places, and may start from any checkpoint of the first.

mod encode;
mod layout;
mod output;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use encode::{BlockEncoder, EncodedBlock};
pub use layout::{Dtype, ShardFormat};
use output::{OutputFile, Written};

use crate::base::parallel::{self, Control};
use crate::engine::{Order, Tokenizer};
use crate::jobs::corpus::{BlockReader, Corpus, Position};
use crate::spec::{ModelSpec, Spec};
use crate::{Error, Result};

/// The most ids whose encoding is lost if the process is killed, unless one document is longer.
const CHECKPOINT_IDS: u64 = 8 << 20;
/// A checkpoint lists every shard, so the next waits for at least this many ids for each of them.
const CHECKPOINT_IDS_PER_SHARD: u64 = 256;

#[derive(Deserialize)]
pub struct ShardSettings {
    pub format: ShardFormat,
    pub dtype: Dtype,
    /// The most ids in a shard, unless one document is longer.
    pub shard_tokens: u64,
    /// The ids before and after each document, a negative one in two's complement.
    pub bod: Option<u32>,
    pub eod: Option<u32>,
    /// The share of documents to hold out.
    pub validation: f64,
    /// Whether a bad record is listed and skipped, or stops the job.
    pub skip_bad: bool,
}

/// A task's checkpoint, and in the end its result.
#[derive(Default, Serialize, Deserialize)]
pub struct Checkpoint {
    done: bool,
    /// How far the input has been written out.
    position: Position,
    /// The bytes on disk up to `position`.
    consumed: u64,
    /// The checksum of the input up to `position`. A file can change and keep its size and its
    /// time.
    input_crc32: u32,
    /// The number of lines in each file range that ends inside a file. Later tasks' lines are
    /// numbered on from there.
    lines: BTreeMap<usize, u64>,
    /// For training and for validation.
    splits: [SplitFiles; 2],
    rejected: u64,
    rejects: Option<OutputFile>,
}

/// The shards of the training or the validation split.
#[derive(Default, Serialize, Deserialize)]
struct SplitFiles {
    shards: Vec<Shard>,
    open: Option<layout::OpenShard>,
}

/// A finished shard.
#[derive(Serialize, Deserialize)]
struct Shard {
    documents: u64,
    tokens: u64,
    data: Written,
    index: Written,
}

/// Encodes a corpus into shards in one folder.
pub struct ShardTask<'a> {
    pub tokenizer: &'a Tokenizer,
    pub corpus: Arc<Corpus>,
    pub settings: ShardSettings,
    /// A folder that no other task uses.
    pub folder: PathBuf,
}

impl ShardTask<'_> {
    /// Runs or resumes the task. `progress` is told the bytes of input done so far.
    pub fn run(
        &self,
        control: Control,
        mut progress: impl FnMut(u64) -> Result<()> + Send,
    ) -> Result<Checkpoint> {
        let mut state = self.restore(control)?;
        if state.done {
            return Ok(state);
        }
        let cut = |text: &str| self.tokenizer.last_cut(text.into(), 0, Order::Any);
        let mut unsaved = 0;
        let mut last_split = 0;
        parallel::ordered(
            control,
            BlockReader::new(self.corpus.clone(), state.position, Some(&cut)),
            || BlockEncoder::new(self.tokenizer, &self.settings, control),
            |worker, block, encoded| worker.encode(&block, encoded),
            |encoded: &mut EncodedBlock| {
                self.write(encoded, &mut state, &mut last_split)?;
                unsaved += self.ids_in(encoded.clear());
                let listed = CHECKPOINT_IDS_PER_SHARD * state.splits[0].shards.len() as u64;
                if unsaved >= self.settings.shard_tokens.min(CHECKPOINT_IDS).max(listed) {
                    unsaved = 0;
                    if !encoded.continues {
                        self.save(&state)?;
                    }
                    progress(state.consumed)?;
                }
                Ok(())
            },
        )?;
        for split in &mut state.splits {
            if let Some(open) = split.open.take() {
                split.shards.push(open.close(&self.folder, &self.settings)?);
            }
        }
        for file in state.files() {
            control.check()?;
            file.sync(&self.folder)?;
        }
        state.done = true;
        self.save(&state)?;
        Ok(state)
    }

    /// How many stored ids take this many bytes.
    fn ids_in(&self, bytes: usize) -> u64 {
        (bytes / self.settings.dtype.width()) as u64
    }

    /// Appends a block's documents to the shards. `last_split` is where the previous block's went.
    fn write(
        &self,
        encoded: &mut EncodedBlock,
        state: &mut Checkpoint,
        last_split: &mut usize,
    ) -> Result<()> {
        // The rest of a long document goes where its start went.
        if encoded.continued {
            encoded.splits.swap(0, *last_split);
        }
        *last_split = usize::from(encoded.splits[0].ends.is_empty());
        for ((documents, split), name) in
            encoded.splits.iter().zip(&mut state.splits).zip(["train", "val"])
        {
            let mut start = 0;
            let mut ends = &documents.ends[..];
            while !ends.is_empty() {
                let stem = format!("{name}-{}", split.shards.len());
                let open =
                    split.open.get_or_insert_with(|| layout::OpenShard::new(&stem, &self.settings));
                let room = self.settings.shard_tokens.saturating_sub(open.tokens);
                let fitting = ends.partition_point(|end| self.ids_in(end - start) <= room);
                // A document is never divided, so one that fits nowhere has a shard to itself.
                let at_least = usize::from(encoded.continued || open.documents == 0);
                let (taken, later) = ends.split_at(fitting.max(at_least));
                ends = later;
                let end = taken.last().map_or(start, |&end| end);
                let finished = taken.iter().filter(|_| !encoded.continues);
                let ids = &documents.bytes[start..end];
                open.append(
                    &self.folder,
                    ids,
                    self.ids_in(ids.len()),
                    finished.map(|end| self.ids_in(end - start)),
                )?;
                start = end;
                if let Some(full) = split.open.take_if(|_| !ends.is_empty()) {
                    split.shards.push(full.close(&self.folder, &self.settings)?);
                }
            }
        }
        if encoded.rejected > 0 {
            let rejects = state.rejects.get_or_insert_with(|| OutputFile::new("rejects".into(), 0));
            rejects.append(&self.folder, &encoded.rejects)?;
            state.rejected += encoded.rejected;
        }
        if self.corpus.spans[encoded.end.range_index].end.is_some() {
            state.lines.insert(encoded.end.range_index, encoded.end.lines);
        }
        let mut input = crc32fast::Hasher::new_with_initial(state.input_crc32);
        input.combine(&encoded.input);
        (state.position, state.input_crc32) = (encoded.end, input.finalize());
        state.consumed += encoded.consumed;
        Ok(())
    }

    /// Nothing is synced to disk for a checkpoint: `restore` checks what survived instead.
    fn save(&self, state: &Checkpoint) -> Result<()> {
        let new = self.folder.join("state.new");
        let path = self.folder.join("state.json");
        std::fs::write(&new, state.to_json()).map_err(Error::io(&new))?;
        std::fs::rename(new, &path).map_err(Error::io(&path))
    }

    /// The last checkpoint if all that it lists is intact, or else the start. Input that has changed
    /// since is an error.
    fn restore(&self, control: Control) -> Result<Checkpoint> {
        std::fs::create_dir_all(&self.folder).map_err(Error::io(&self.folder))?;
        let saved = std::fs::read(self.folder.join("state.json")).unwrap_or_default();
        let Ok(state) = serde_json::from_slice::<Checkpoint>(&saved) else {
            return Ok(Checkpoint::default());
        };
        self.corpus.verify((!state.done).then_some(state.position), state.input_crc32, control)?;
        for file in state.files() {
            control.check()?;
            if !file.is_intact(&self.folder) {
                return Ok(Checkpoint::default());
            }
        }
        // A run that may not skip records has to stop at those that an earlier run skipped.
        let usable = self.settings.skip_bad || state.rejected == 0;
        Ok(if usable { state } else { Checkpoint::default() })
    }
}

impl Checkpoint {
    pub fn to_json(&self) -> String {
        serde_json::to_string(self).expect("the state is plain data")
    }

    /// Every file that the checkpoint vouches for.
    fn files(&self) -> impl Iterator<Item = &Written> {
        let splits = self.splits.iter();
        let closed = splits
            .clone()
            .flat_map(|split| &split.shards)
            .flat_map(|shard| [&shard.data, &shard.index]);
        let open = splits.flat_map(|split| &split.open).flat_map(|open| [&open.data, &open.index]);
        closed.chain(open.chain(&self.rejects).map(|output| &output.written))
    }
}

/// The lowest and highest id, which the dtype must hold. A dictionary's ids are signed, and all
/// others are far below 2^31.
pub fn id_range(spec: &Spec) -> (i32, i32) {
    let mut ids = vec![spec.vocab.id_bound().saturating_sub(1)];
    ids.extend(spec.added.iter().map(|token| token.id));
    if let ModelSpec::Dictionary(dictionary) = &spec.model {
        ids.extend(dictionary.entries().into_iter().map(|(_, id)| id));
    }
    let widen = |(lowest, highest): (i32, i32), id| (lowest.min(id as i32), highest.max(id as i32));
    ids.into_iter().fold((0, 0), widen)
}
