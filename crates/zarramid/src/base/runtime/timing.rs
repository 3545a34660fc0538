//! Records what limits a write on many cores: how long each lock is held, and how long its steps take.
//!
//! This is off unless `ZARRAMID_TIMINGS` names a file. A write then adds lines of a name, a tab and nanoseconds to it.

use std::any::type_name;
use std::fmt::Write as _;
use std::fs::File;
use std::io::Write as _;
use std::ops::{Deref, DerefMut};
use std::path::PathBuf;
use std::sync::LazyLock;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use parking_lot::{Mutex, MutexGuard};

use crate::base::error::{Error, Result};

static FILE: LazyLock<Option<PathBuf>> =
    LazyLock::new(|| std::env::var_os("ZARRAMID_TIMINGS").map(Into::into));
static LINES: Mutex<String> = Mutex::new(String::new());

/// A sum of times, which is recorded on drop.
struct Total {
    name: &'static str,
    nanoseconds: AtomicU64,
}

/// Adds its lifetime to a total.
struct Timer<'a>(&'a Total, Option<Instant>);

impl Total {
    fn new(name: &'static str) -> Self {
        Self { name, nanoseconds: AtomicU64::new(0) }
    }

    fn start(&self) -> Timer<'_> {
        Timer(self, FILE.is_some().then(Instant::now))
    }
}

impl Drop for Timer<'_> {
    fn drop(&mut self) {
        self.1.map(|start| self.0.nanoseconds.fetch_add(start.elapsed().as_nanos() as u64, Relaxed));
    }
}

impl Drop for Total {
    fn drop(&mut self) {
        if FILE.is_some() {
            let _ = writeln!(LINES.lock(), "{}\t{}", self.name, self.nanoseconds.get_mut());
        }
    }
}

pub(crate) fn timed<T>(name: &'static str, step: impl FnOnce() -> T) -> T {
    let total = Total::new(name);
    let _timer = total.start();
    step()
}

/// Appends what has been recorded to the file.
pub(crate) fn save_timings() -> Result<()> {
    let Some(path) = &*FILE else { return Ok(()) };
    let lines = std::mem::take(&mut *LINES.lock());
    let file = File::options().append(true).create(true).open(path);
    file.and_then(|mut file| file.write_all(lines.as_bytes()))
        .map_err(|cause| Error::io(path.display(), "write it", cause))
}

/// A mutex that records for how long it was held in all, under the name of its value's type.
pub(crate) struct TimedMutex<T> {
    value: Mutex<T>,
    held: Total,
}

pub(crate) struct TimedGuard<'a, T> {
    _timer: Timer<'a>,
    value: MutexGuard<'a, T>,
}

impl<T> TimedMutex<T> {
    pub fn lock(&self) -> TimedGuard<'_, T> {
        TimedGuard { value: self.value.lock(), _timer: self.held.start() }
    }

    pub fn try_lock(&self) -> Option<TimedGuard<'_, T>> {
        Some(TimedGuard { value: self.value.try_lock()?, _timer: self.held.start() })
    }

    pub fn into_inner(self) -> T {
        self.value.into_inner()
    }
}

impl<T> From<T> for TimedMutex<T> {
    fn from(value: T) -> Self {
        Self { value: Mutex::new(value), held: Total::new(type_name::<T>()) }
    }
}

impl<T: Default> Default for TimedMutex<T> {
    fn default() -> Self {
        T::default().into()
    }
}

impl<T> Deref for TimedGuard<'_, T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.value
    }
}

impl<T> DerefMut for TimedGuard<'_, T> {
    fn deref_mut(&mut self) -> &mut T {
        &mut self.value
    }
}
