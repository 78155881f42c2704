//! Files that know their checksum and can be taken up again from a checkpoint.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::Path;

use crc32fast::Hasher;
use serde::{Deserialize, Serialize};

use crate::{Error, Result};

/// A range of a file, which is all of it once the file is finished.
#[derive(Serialize, Deserialize)]
pub struct Written {
    pub file: String,
    start: u64,
    bytes: u64,
    crc32: u32,
}

impl Written {
    pub fn is_intact(&self, folder: &Path) -> bool {
        let checksum = || -> io::Result<bool> {
            let mut file = File::open(folder.join(&self.file))?;
            file.seek(SeekFrom::Start(self.start))?;
            let (mut hasher, mut buffer, mut left) = (Hasher::new(), vec![0; 1 << 16], self.bytes);
            while left > 0 {
                let chunk = &mut buffer[..left.min(1 << 16) as usize];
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

/// Starts writing `file` to disk, and frees its pages that are there already. Reusing those is
/// much quicker than taking fresh ones, and little is left to wait for at the end.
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

#[derive(Serialize, Deserialize)]
pub struct Output {
    pub written: Written,
    #[serde(skip)]
    file: Option<File>,
}

impl Output {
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
        const STRETCH: u64 = 8 << 20;
        let offset = self.written.start + self.written.bytes;
        let file = self.write_at(folder, offset, bytes)?;
        if offset / STRETCH != (offset + bytes.len() as u64) / STRETCH {
            write_behind(file);
        }
        let mut hasher = Hasher::new_with_initial(self.written.crc32);
        hasher.update(bytes);
        self.written.crc32 = hasher.finalize();
        self.written.bytes += bytes.len() as u64;
        Ok(())
    }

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
