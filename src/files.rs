//! Writing files so that a crash leaves the old content or the new, never a mixture.

use std::io::Write;
use std::path::Path;

use crate::{Error, Result};

pub fn write_atomically(path: &Path, content: &[u8]) -> Result<()> {
    let write = || {
        let folder = path.parent().filter(|p| !p.as_os_str().is_empty());
        // `File::create_new` honours the umask, where a temporary file would be private.
        let mut file = tempfile::Builder::new()
            .make_in(folder.unwrap_or(Path::new(".")), |p| std::fs::File::create_new(p))?;
        if let Ok(old) = std::fs::metadata(path) {
            file.as_file().set_permissions(old.permissions())?;
        }
        file.write_all(content)?;
        file.as_file().sync_all()?;
        file.persist(path)?;
        Ok(())
    };
    write().map_err(Error::io(path))
}
