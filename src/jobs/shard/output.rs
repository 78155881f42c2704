//! Output files that keep a running checksum, so that writing can resume from a checkpoint.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::Path;

use crc32fast::Hasher;
use serde::{Deserialize, Serialize};

use crate::{Error, Result};

/// The range of a file that has been written, and its checksum. It lacks the header until the file
/// is finished.
#[derive(Serialize, Deserialize)]
pub struct Written {
    pub file: String,
    start: u64,
    bytes: u64,
    crc32: u32,
}

impl Written {
    /// Whether the file on disk still has these bytes.
    pub fn is_intact(&self, folder: &Path) -> bool {
        let checksum = || -> io::Result<bool> {
            let mut file = File::open(folder.join(&self.file))?;
            file.seek(SeekFrom::Start(self.start))?;
            const CHUNK: u64 = 64 << 10;
            let mut hasher = Hasher::new();
            let mut buffer = vec![0; CHUNK as usize];
            let mut left = self.bytes;
            while left > 0 {
                let chunk = &mut buffer[..left.min(CHUNK) as usize];
                file.read_exact(chunk)?;
                hasher.update(chunk);
                left -= chunk.len() as u64;
            }
            Ok(hasher.finalize() == self.crc32)
        };
        checksum().unwrap_or(false)
    }

    pub fn sync(&self, folder: &Path) -> Result<()> {
        let path = folder.join(&self.file);
        open(&path).and_then(|file| file.sync_data()).map_err(Error::io(&path))
    }
}

/// Never truncates: an earlier attempt at the task, perhaps still alive, wrote the same bytes.
fn open(path: &Path) -> io::Result<File> {
    File::options().write(true).create(true).truncate(false).open(path)
}

/// Starts writing `file` to disk, and drops the cached pages that are on disk already. Reusing
/// those pages is much quicker than taking fresh ones, and little is left to wait for at the end.
#[allow(unsafe_code)]
fn write_behind(_file: &File) {
    #[cfg(target_os = "linux")]
    // SAFETY: the descriptor is open, and advice changes no content.
    unsafe {
        libc::posix_fadvise(
            std::os::fd::AsRawFd::as_raw_fd(_file),
            0,
            0,
            libc::POSIX_FADV_DONTNEED,
        );
    }
}

/// A file that is appended to. It is opened on first use, so it can be restored from a checkpoint.
#[derive(Serialize, Deserialize)]
pub struct OutputFile {
    pub written: Written,
    #[serde(skip)]
    file: Option<File>,
}

impl OutputFile {
    /// Leaves room for a header of `start` bytes.
    pub fn new(file: String, start: u64) -> Self {
        let written = Written { file, start, bytes: 0, crc32: 0 };
        Self { written, file: None }
    }

    fn write_at(&mut self, folder: &Path, offset: u64, bytes: &[u8]) -> Result<&File> {
        let path = folder.join(&self.written.file);
        let file = self.file.take().map_or_else(|| open(&path), Ok);
        let file = self.file.insert(file.map_err(Error::io(&path))?);
        let outcome = file.seek(SeekFrom::Start(offset)).and_then(|_| file.write_all(bytes));
        outcome.map(|()| &*file).map_err(Error::io(&path))
    }

    pub fn append(&mut self, folder: &Path, bytes: &[u8]) -> Result<()> {
        const WRITE_BEHIND_EVERY: u64 = 8 << 20;
        let offset = self.written.start + self.written.bytes;
        let file = self.write_at(folder, offset, bytes)?;
        if offset / WRITE_BEHIND_EVERY != (offset + bytes.len() as u64) / WRITE_BEHIND_EVERY {
            write_behind(file);
        }
        let mut hasher = Hasher::new_with_initial(self.written.crc32);
        hasher.update(bytes);
        self.written.crc32 = hasher.finalize();
        self.written.bytes += bytes.len() as u64;
        Ok(())
    }

    /// Writes the header, and cuts off anything that an earlier attempt left past the end.
    pub fn finish(mut self, folder: &Path, header: &[u8]) -> Result<Written> {
        let bytes = self.written.start + self.written.bytes;
        let path = folder.join(&self.written.file);
        self.write_at(folder, 0, header)?.set_len(bytes).map_err(Error::io(&path))?;
        let mut hasher = Hasher::new();
        hasher.update(header);
        hasher.combine(&Hasher::new_with_initial_len(self.written.crc32, self.written.bytes));
        Ok(Written { start: 0, bytes, crc32: hasher.finalize(), ..self.written })
    }
}
