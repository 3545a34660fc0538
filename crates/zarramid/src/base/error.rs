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

/// A failure. It displays as a message for users: the path, what went wrong, and what to do about it.
#[derive(Debug)]
pub struct Error {
    kind: ErrorKind,
    /// The larger piece of work that failed, such as a well. It comes before the path.
    context: Option<Box<str>>,
    path: Option<Box<str>>,
    reason: String,
    cause: Option<Cause>,
}

/// The result of anything that can fail here.
pub type Result<T, E = Error> = std::result::Result<T, E>;

impl Error {
    pub(crate) fn new(kind: ErrorKind, reason: impl Into<String>) -> Self {
        Self { kind, context: None, path: None, reason: reason.into(), cause: None }
    }

    /// A file that is intact, but of a kind that we don't read. `problem` ends with its remedy.
    pub(crate) fn format(path: impl fmt::Display, problem: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Format, problem.to_string()).at(path)
    }

    /// Names the file, folder or source that the error is about. If it names one already, this one is its context.
    pub fn at(mut self, path: impl fmt::Display) -> Self {
        if self.path.is_some() {
            return self.context(path);
        }
        self.path = Some(path.to_string().into());
        self
    }

    /// Puts the name of an option, or of a larger piece of work, in front of the message.
    pub(crate) fn context(mut self, context: impl fmt::Display) -> Self {
        match (&self.path, &self.context) {
            (None, _) => self.reason = format!("{context}: {}", self.reason),
            (_, None) => self.context = Some(context.to_string().into()),
            (_, Some(inner)) => self.context = Some(format!("{context}: {inner}").into()),
        }
        self
    }

    /// The path, the URL or the name of the source that the error is about. It holds no secrets.
    pub fn path(&self) -> Option<&str> {
        self.path.as_deref()
    }

    /// What went wrong and what to do about it, without the path.
    pub fn reason(&self) -> &str {
        &self.reason
    }

    /// The file that is damaged or can't be read, if the error is about one.
    pub(crate) fn file(&self) -> Option<&str> {
        self.path().filter(|_| self.kind == ErrorKind::Format)
    }

    /// The underlying error: an [`io::Error`], or what was given to [`Error::external`].
    pub fn into_cause(self) -> Option<Cause> {
        self.cause
    }

    /// An option or argument that is impossible. The message names the value, the cause and the remedy.
    pub fn invalid(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Invalid, message)
    }

    pub(crate) fn absent(path: impl fmt::Display) -> Self {
        Self::new(ErrorKind::NotFound, "it does not exist. Check the path").at(path)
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
            kind if StoreError::within(&cause).is_some() => {
                let kind = if kind == Os::NotFound { ErrorKind::NotFound } else { ErrorKind::Io };
                (kind, StoreError::within(&cause).map_or("", |fault| &fault.remedy))
            }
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
        Self::new(kind, format!("cannot {action}: {cause}. {remedy}")).at(path).caused_by(cause.into())
    }

    /// The error with which a [`Monitor`](crate::Monitor) stops the work.
    pub fn interrupted() -> Self {
        Self::new(ErrorKind::Interrupted, "interrupted")
    }

    /// Carries the caller's own error through the engine, unchanged.
    pub fn external(cause: impl Into<Cause>) -> Self {
        let cause = cause.into();
        Self::new(ErrorKind::External, cause.to_string()).caused_by(cause)
    }

    fn caused_by(self, cause: Cause) -> Self {
        Self { cause: Some(cause), ..self }
    }

    /// Adds a sentence to its message.
    pub(crate) fn with_note(mut self, sentence: &str) -> Self {
        self.reason = format!("{}. {sentence}", self.reason);
        self
    }

    /// Whether the storage has denied us the right.
    pub fn is_denial(&self) -> bool {
        let cause = self.cause.as_ref().and_then(|cause| cause.downcast_ref::<io::Error>());
        cause.is_some_and(|cause| cause.kind() == io::ErrorKind::PermissionDenied)
    }

    /// What kind of thing went wrong.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.context.iter().chain(&self.path).try_for_each(|subject| write!(f, "{subject}: "))?;
        f.write_str(&self.reason)
    }
}

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        self.cause.as_deref().map(|cause| cause as _)
    }
}

/// The failure of a store that knows the remedy. It travels within an [`io::Error`].
#[derive(Debug, Clone)]
pub(crate) struct StoreError {
    problem: String,
    remedy: String,
}

impl StoreError {
    pub fn io(kind: io::ErrorKind, problem: impl fmt::Display, remedy: &str) -> io::Error {
        io::Error::new(kind, Self { problem: problem.to_string(), remedy: remedy.into() })
    }

    fn within(error: &io::Error) -> Option<&Self> {
        error.get_ref()?.downcast_ref()
    }

    pub fn copy_of(error: &io::Error) -> io::Error {
        let remedy = Self::within(error).map_or("Try again", |fault| &fault.remedy);
        Self::io(error.kind(), error, remedy)
    }
}

impl fmt::Display for StoreError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.problem)
    }
}

impl std::error::Error for StoreError {}

/// Returns an [`ErrorKind::Invalid`] error with a formatted reason, which may follow the path that it is about.
macro_rules! refuse {
    ($reason:literal $($arguments:tt)*) => {
        return Err($crate::Error::invalid(format!($reason $($arguments)*)))
    };
    ($path:expr, $($reason:tt)*) => {
        return Err($crate::Error::invalid(format!($($reason)*)).at(&$path))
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

/// The value of `result`, or `None` if what was read is unusable. A failure of the storage stays an error,
/// since it says nothing about the contents.
pub(crate) fn if_usable<T>(result: Result<T>) -> Result<Option<T>> {
    match result {
        Err(error) if error.kind() == ErrorKind::Io => Err(error),
        result => Ok(result.ok()),
    }
}
