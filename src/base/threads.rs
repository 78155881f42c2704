//! How many threads a job may use, and starting them. Environment variables and CPU limits are read
//! for each job, so changes to them take effect.

use std::sync::Mutex;
use std::thread::{Builder, Scope, ScopedJoinHandle};
use std::time::{Duration, Instant};

use crate::base::affinity;
use crate::base::lazy::Once;
use crate::{Error, Result};

/// Gives the value of an environment variable.
pub type VariableReader = fn(&str) -> Option<String>;

static VARIABLES: Once<VariableReader> = Once::new();

/// Sets how environment variables are read. It is for a host that changes the environment under a
/// lock of its own, as Python does: reading it directly during such a change can crash the process.
pub fn read_variables_with(variables: VariableReader) {
    VARIABLES.get_or_init(|| variables);
}

/// The threads for a job: the number `asked` for or else the default, within `HUOZI_THREADS`.
pub fn allowed(asked: Option<usize>) -> Result<usize> {
    let from_process: VariableReader =
        |name| Some(std::env::var_os(name)?.to_string_lossy().into());
    choose(asked, *VARIABLES.get().unwrap_or(&from_process), cores)
}

/// [`allowed`], with the environment passed in so that it can be tested.
fn choose(
    asked: Option<usize>,
    variable: impl Fn(&str) -> Option<String>,
    cores: impl Fn() -> usize,
) -> Result<usize> {
    let count = |value: &str| value.trim().parse().ok().filter(|&count: &usize| count > 0);
    if let Some(value) = variable("HUOZI_THREADS").filter(|value| !value.is_empty()) {
        let cap = count(&value).ok_or_else(|| {
            Error::Invalid(format!("HUOZI_THREADS must be a whole number from 1 up, not {value:?}"))
        })?;
        return Ok(asked.unwrap_or_else(cores).min(cap));
    }
    if let Some(asked) = asked {
        return Ok(asked);
    }
    // These two belong to other libraries, which ignore a value that they do not understand.
    let is_off = |value: String| {
        matches!(&*value.to_ascii_lowercase(), "" | "0" | "f" | "false" | "n" | "no" | "off")
    };
    if variable("TOKENIZERS_PARALLELISM").is_some_and(is_off) {
        return Ok(1);
    }
    let cap = variable("RAYON_NUM_THREADS").and_then(|value| count(&value));
    Ok(cores().min(cap.unwrap_or(usize::MAX)))
}

/// The cores that this thread's affinity and the cgroup's quota allow.
pub fn cores() -> usize {
    /// Finding the quota means reading several files, so an answer is kept for this long.
    const FRESH: Duration = Duration::from_millis(100);
    struct Measurement {
        cores: usize,
        affinity: usize,
        at: Instant,
    }
    static LAST: Mutex<Option<Measurement>> = Mutex::new(None);

    let affinity = affinity::allowed_cores();
    // Never waits: a lock that was held at a `fork` stays held for ever in the child.
    if let Ok(Some(last)) = LAST.try_lock().as_deref()
        && last.affinity == affinity
        && last.at.elapsed() < FRESH
    {
        return last.cores;
    }
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    if let Ok(mut last) = LAST.try_lock() {
        *last = Some(Measurement { cores, affinity, at: Instant::now() });
    }
    cores
}

/// Starts a thread that works beside the caller, unless the system refuses one.
///
/// Linux often starts a thread on its parent's core while another core is idle, and takes
/// milliseconds to part them. A thread that wakes is placed afresh, so such a thread first sleeps
/// for a moment. Setting its affinity would do too, but a sandbox may kill the process for that.
pub fn start<'scope, T: Send + 'scope>(
    scope: &'scope Scope<'scope, '_>,
    job: impl FnOnce() -> T + Send + 'scope,
) -> Option<ScopedJoinHandle<'scope, T>> {
    let parents_core = affinity::current_core();
    let run = move || {
        if parents_core.is_some() && affinity::current_core() == parents_core {
            std::thread::sleep(Duration::from_micros(1));
        }
        job()
    };
    Builder::new().spawn_scoped(scope, run).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// On eight cores, with settings such as `A=1 B=2`.
    fn threads(asked: Option<usize>, settings: &str) -> Option<usize> {
        let variable = |name: &str| {
            let mut settings = settings.split(' ').filter_map(|setting| setting.split_once('='));
            settings.find(|setting| setting.0 == name).map(|setting| setting.1.to_owned())
        };
        choose(asked, variable, || 8).ok()
    }

    #[test]
    fn our_variable_caps_every_job() {
        assert_eq!(threads(None, "HUOZI_THREADS=3 TOKENIZERS_PARALLELISM=false"), Some(3));
        assert_eq!(threads(Some(20), "HUOZI_THREADS=12"), Some(12));
        assert_eq!(threads(None, "HUOZI_THREADS=12"), Some(8));
        assert_eq!(threads(None, "HUOZI_THREADS="), Some(8));
        assert_eq!(threads(None, "HUOZI_THREADS=0"), None);
    }

    #[test]
    fn the_variables_of_other_libraries_set_the_default() {
        assert_eq!(threads(None, "TOKENIZERS_PARALLELISM=Off RAYON_NUM_THREADS=3"), Some(1));
        assert_eq!(threads(None, "TOKENIZERS_PARALLELISM=true RAYON_NUM_THREADS=3"), Some(3));
        assert_eq!(threads(None, "RAYON_NUM_THREADS=0"), Some(8));
        assert_eq!(threads(Some(4), "TOKENIZERS_PARALLELISM=false"), Some(4));
    }
}
