//! Writing files so that a crash leaves the old content or the new, never a mixture.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use tempfile::TempPath;

use crate::{Error, Result};

/// The longest chain of symbolic links that is followed. Linux has the same limit.
const MAX_LINKS: usize = 40;

/// Replaces the file at `path`, or the file that it links to, in one step.
pub fn write_atomically(path: &Path, content: &[u8]) -> Result<()> {
    Staged::new(path, content)?.commit()
}

/// A write that has changed nothing yet. Stage every file of a set before committing the first,
/// and a full disk or a missing permission leaves all the old ones.
pub struct Staged<'a> {
    path: &'a Path,
    pending: Pending<'a>,
}

/// What is left to do at the commit.
enum Pending<'a> {
    /// The content is in a temporary file beside the target.
    Rename { draft: TempPath, target: PathBuf },
    /// A device, a pipe or an open descriptor, which must be written to and not replaced.
    Stream { file: File, content: &'a [u8] },
}

impl<'a> Staged<'a> {
    /// Writes and syncs `content` under a temporary name.
    pub fn new(path: &'a Path, content: &'a [u8]) -> Result<Self> {
        Ok(Self { path, pending: stage(path, content).map_err(Error::io(path))? })
    }

    /// Puts the content in place.
    pub fn commit(self) -> Result<()> {
        let outcome = match self.pending {
            Pending::Rename { draft, target } => {
                draft.persist(target).map_err(|failure| failure.error)
            }
            Pending::Stream { mut file, content } => file.write_all(content),
        };
        outcome.map_err(Error::io(self.path))
    }
}

fn stage<'a>(path: &Path, content: &'a [u8]) -> io::Result<Pending<'a>> {
    let old = match fs::metadata(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => None,
        found => Some(found?),
    };
    let open = || File::options().append(true).open(path);
    let mut target = destination(path);
    if old.as_ref().is_some_and(|old| !old.is_file()) || links(path).any(is_descriptor) {
        return Ok(Pending::Stream { file: open()?, content });
    } else if target != path && is_hub_blob(&target) {
        target = path.to_owned();
    } else if old.is_some() {
        // A rename would replace even a file that is protected from writing.
        open()?;
    }
    // `File::create_new` honours the umask, where a temporary file would be private.
    let draft = tempfile::Builder::new().make_in(folder_of(&target), |at| File::create_new(at))?;
    // tempfile's own `Write` would hide the errno.
    let (mut file, draft) = draft.into_parts();
    if let Some(old) = old {
        file.set_permissions(old.permissions())?;
    }
    file.write_all(content)?;
    file.sync_all()?;
    Ok(Pending::Rename { draft, target })
}

/// `path`, and then each path that its links lead to.
fn links(path: &Path) -> impl Iterator<Item = PathBuf> {
    let next = |link: &PathBuf| {
        // A slash at the end would make the system follow the link.
        let link = link.components().as_path();
        Some(folder_of(link).join(fs::read_link(link).ok()?))
    };
    std::iter::successors(Some(path.to_owned()), next).take(MAX_LINKS + 1)
}

/// Where the links from `path` end, whether or not anything is there.
pub fn destination(path: &Path) -> PathBuf {
    links(path).last().unwrap_or_default()
}

/// The parent of `path`, which is `.` for a bare name.
pub fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// Whether `path` names an open file descriptor, as the target of `/dev/stdout` does. Such a file
/// must be written in place: whoever opened it would never see a replacement.
fn is_descriptor(path: PathBuf) -> bool {
    let folder = folder_of(&path).canonicalize();
    folder.is_ok_and(|folder| folder.starts_with("/proc") || folder == Path::new("/dev/fd"))
}

/// The Hub's cache names a blob by its hash and shares it between revisions, so it must not change.
fn is_hub_blob(path: &Path) -> bool {
    let folder = folder_of(path);
    folder.ends_with("blobs") && folder.with_file_name("snapshots").is_dir()
}

/// Whether `folder` lies in the Hub's cache of a model.
pub fn is_in_hub_cache(folder: &Path) -> bool {
    let is_model = |folder: &Path| {
        let name = folder.file_name().unwrap_or_default();
        name.as_encoded_bytes().starts_with(b"models--") && folder.join("snapshots").is_dir()
    };
    folder.canonicalize().is_ok_and(|folder| folder.ancestors().any(is_model))
}
