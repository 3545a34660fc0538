//! The one error type. Every message names the path or value, the cause and the remedy.

use std::{fmt, io};

/// What kind of thing went wrong; front ends map it to an exception class or an exit code.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// An option or argument can't be obeyed.
    Invalid,
    /// The pixel type doesn't suit the operation.
    Type,
    /// The source doesn't exist.
    NotFound,
    /// Something is in the destination's place.
    Exists,
    /// A file is corrupt, truncated or of a kind that isn't read.
    Format,
    /// The image's write never finished.
    Incomplete,
    /// The storage failed.
    Io,
    /// The caller asked to stop.
    Interrupted,
    /// The caller's own source or monitor failed; [`Error::into_cause`] returns its error.
    External,
}

type Cause = Box<dyn std::error::Error + Send + Sync>;

/// A failure, with a message fit to show to a user.
#[derive(Debug)]
pub struct Error {
    kind: ErrorKind,
    message: String,
    cause: Option<Cause>,
}

/// The result of anything that can fail here.
pub type Result<T, E = Error> = std::result::Result<T, E>;

impl Error {
    pub(crate) fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into(), cause: None }
    }

    /// An option or argument that is impossible. The message names the value, the cause and the remedy.
    pub fn invalid(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Invalid, message)
    }

    pub(crate) fn absent(path: impl fmt::Display) -> Self {
        Self::new(ErrorKind::NotFound, "it does not exist. Check the path").about(path)
    }

    /// A file that is fine, but not of a kind that we read. `problem` ends with its remedy.
    pub(crate) fn format(path: impl fmt::Display, problem: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Format, format!("{path}: {problem}"))
    }

    /// A file that is truncated or corrupt.
    pub(crate) fn damaged(path: impl fmt::Display, problem: impl fmt::Display) -> Self {
        Self::format(
            path,
            format_args!("{problem}. The file is damaged or incomplete; copy or export it again"),
        )
    }

    /// A failed storage operation; `action` is a verb, as in "cannot read".
    pub(crate) fn io(path: impl fmt::Display, action: &str, cause: io::Error) -> Self {
        use io::ErrorKind as Os;
        let (kind, remedy) = match cause.kind() {
            Os::UnexpectedEof => return Self::damaged(path, "it ends too early"),
            Os::InvalidData => return Self::damaged(path, cause),
            Os::Unsupported if cause.raw_os_error().is_none() => {
                return Self::format(path, format_args!("{cause}, which is not read. Unzip it first"));
            }
            Os::NotFound => (ErrorKind::NotFound, "Check the path"),
            Os::PermissionDenied | Os::ReadOnlyFilesystem => {
                (ErrorKind::Io, "Check the permissions, or choose another folder")
            }
            Os::StorageFull | Os::QuotaExceeded | Os::FileTooLarge => {
                (ErrorKind::Io, "Free some space, or choose another folder")
            }
            Os::NotADirectory | Os::IsADirectory | Os::AlreadyExists => {
                (ErrorKind::Io, "Check which parts of the path are files and which are folders")
            }
            _ => (ErrorKind::Io, "Check the storage and try again"),
        };
        let message = format!("{path}: cannot {action}: {cause}. {remedy}");
        Self { kind, message, cause: Some(cause.into()) }
    }

    /// The error with which a [`Monitor`](crate::Monitor) stops the work.
    pub fn interrupted() -> Self {
        Self::new(ErrorKind::Interrupted, "interrupted")
    }

    /// Carries the caller's own error through the engine, unchanged.
    pub fn external(cause: impl Into<Cause>) -> Self {
        let cause = cause.into();
        Self { kind: ErrorKind::External, message: cause.to_string(), cause: Some(cause) }
    }

    /// Puts what the error is about in front of its message.
    pub(crate) fn about(mut self, subject: impl fmt::Display) -> Self {
        self.message = format!("{subject}: {}", self.message);
        self
    }

    /// Adds a sentence to its message.
    pub(crate) fn noting(mut self, sentence: &str) -> Self {
        self.message = format!("{}. {sentence}", self.message);
        self
    }

    /// What kind of thing went wrong.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// The underlying error: an [`io::Error`], or what was given to [`Error::external`].
    pub fn into_cause(self) -> Option<Cause> {
        self.cause
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        self.cause.as_deref().map(|cause| cause as _)
    }
}

/// Returns an [`ErrorKind::Invalid`] error with a formatted message.
macro_rules! refuse {
    ($($message:tt)*) => {
        return Err($crate::error::Error::invalid(format!($($message)*)))
    };
}
pub(crate) use refuse;

/// `value` as a count, which must be at least 1.
pub(crate) fn positive(option: &str, value: impl TryInto<usize> + fmt::Display + Copy) -> Result<usize> {
    match value.try_into() {
        Ok(count @ 1..) => Ok(count),
        _ => refuse!("{option} can't be {value}. Give a whole number of at least 1"),
    }
}
