//! The crate's error type. Every message names the path or value, the cause and the remedy.

use std::{fmt, io};

/// The category of an [`Error`]. Front ends map it to an exception class or an exit code.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// An option or argument is invalid.
    Invalid,
    /// The pixel type doesn't suit the operation.
    Type,
    /// The source doesn't exist.
    NotFound,
    /// The destination already exists.
    Exists,
    /// A file is corrupt, truncated or unsupported.
    Format,
    /// The image was never completely written.
    Incomplete,
    /// Reading from or writing to the storage failed.
    Io,
    /// The caller asked to stop.
    Interrupted,
    /// The caller's own source or monitor failed; [`Error::into_cause`] returns its error.
    External,
}

type Cause = Box<dyn std::error::Error + Send + Sync>;

/// An error. It displays as a message for users: the path, what went wrong, and what to do about it.
#[derive(Debug)]
pub struct Error {
    kind: ErrorKind,
    /// The larger operation that failed, such as writing a well. Displayed before the path.
    context: Option<Box<str>>,
    path: Option<Box<str>>,
    reason: String,
    cause: Option<Cause>,
}

/// A `Result` whose error type defaults to [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

impl Error {
    pub(crate) fn new(kind: ErrorKind, reason: impl Into<String>) -> Self {
        Self { kind, context: None, path: None, reason: reason.into(), cause: None }
    }

    /// Creates the error for a valid but unsupported file. `problem` must end with a remedy.
    pub(crate) fn format(path: impl fmt::Display, problem: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Format, problem.to_string()).at(path)
    }

    /// Sets the path that the error is about. If one is already set, `path` is displayed in front of it.
    pub fn at(mut self, path: impl fmt::Display) -> Self {
        if self.path.is_some() {
            return self.context(path);
        }
        self.path = Some(path.to_string().into());
        self
    }

    /// Says which image a user's function failed on, since one function may run on all images of a plate.
    pub(crate) fn in_image(self, origin: impl fmt::Display) -> Self {
        if self.kind == ErrorKind::Interrupted || self.path.is_some() { self } else { self.at(origin) }
    }

    /// Prefixes the message with the name of an option or of a larger operation.
    pub(crate) fn context(mut self, context: impl fmt::Display) -> Self {
        match (&self.path, &self.context) {
            (None, _) => self.reason = format!("{context}: {}", self.reason),
            (_, None) => self.context = Some(context.to_string().into()),
            (_, Some(inner)) => self.context = Some(format!("{context}: {inner}").into()),
        }
        self
    }

    /// The path, URL or source name that the error is about. It never contains credentials.
    pub fn path(&self) -> Option<&str> {
        self.path.as_deref()
    }

    /// What went wrong and what to do about it, without the path.
    pub fn reason(&self) -> &str {
        &self.reason
    }

    /// Returns the path if the error is about a damaged or unsupported file.
    pub(crate) fn file(&self) -> Option<&str> {
        self.path().filter(|_| self.kind == ErrorKind::Format)
    }

    /// Returns the underlying error: an [`io::Error`], or the one passed to [`Error::external`].
    pub fn into_cause(self) -> Option<Cause> {
        self.cause
    }

    /// Creates the error for an invalid option or argument. `message` names the value, cause and remedy.
    pub fn invalid(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Invalid, message)
    }

    pub(crate) fn not_found(path: impl fmt::Display) -> Self {
        Self::new(ErrorKind::NotFound, "it does not exist. Check the path").at(path)
    }

    /// Creates the error for a truncated or corrupt file.
    pub(crate) fn damaged(path: impl fmt::Display, problem: impl fmt::Display) -> Self {
        Self::format(
            path,
            format_args!("{problem}. The file is damaged or incomplete; copy or export it again"),
        )
    }

    /// Wraps an I/O error and adds a remedy. `action` is a verb, such as "read" in "cannot read".
    pub(crate) fn io(path: impl fmt::Display, action: &str, cause: io::Error) -> Self {
        use io::ErrorKind as Os;
        let (kind, remedy) = match cause.kind() {
            kind if StoreError::remedy(&cause).is_some() => {
                let kind = if kind == Os::NotFound { ErrorKind::NotFound } else { ErrorKind::Io };
                (kind, StoreError::remedy(&cause).unwrap_or_default())
            }
            Os::UnexpectedEof => return Self::damaged(path, "it ends too early"),
            Os::InvalidData => return Self::damaged(path, cause),
            Os::Unsupported if cause.raw_os_error().is_none() => {
                return Self::format(
                    path,
                    format_args!("{cause}, which zarramid can't read. Unzip the file first"),
                );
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

    /// Creates the error that a [`Monitor`](crate::Monitor) returns to stop the work.
    pub fn interrupted() -> Self {
        Self::new(ErrorKind::Interrupted, "interrupted")
    }

    /// Wraps the caller's own error, so that it passes through the engine unchanged.
    pub fn external(cause: impl Into<Cause>) -> Self {
        let cause = cause.into();
        Self::new(ErrorKind::External, cause.to_string()).caused_by(cause)
    }

    fn caused_by(self, cause: Cause) -> Self {
        Self { cause: Some(cause), ..self }
    }

    pub(crate) fn with_note(mut self, sentence: &str) -> Self {
        self.reason = format!("{}. {sentence}", self.reason);
        self
    }

    /// Whether the storage denied permission, or refused the credentials.
    pub fn is_denial(&self) -> bool {
        self.io_cause().is_some_and(|cause| cause.kind() == io::ErrorKind::PermissionDenied)
    }

    /// Whether valid keys, or this user, lack a right.
    pub(crate) fn lacks_right(&self) -> bool {
        self.io_cause().is_some_and(StoreError::lacks_right)
    }

    fn io_cause(&self) -> Option<&io::Error> {
        self.cause.as_ref()?.downcast_ref()
    }

    /// The category of the error.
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

/// A store's error together with its remedy, carried inside an [`io::Error`].
#[derive(Debug, Clone)]
pub(crate) struct StoreError {
    problem: String,
    remedy: String,
    /// Whether the server has refused the keys themselves, which says nothing about the file or our rights.
    blames_keys: bool,
}

impl StoreError {
    pub fn refused_keys(problem: impl fmt::Display, remedy: &str) -> io::Error {
        let error = Self { problem: problem.to_string(), remedy: remedy.into(), blames_keys: true };
        io::Error::new(io::ErrorKind::PermissionDenied, error)
    }

    /// Whether `error` says that valid keys, or this user, lack a right.
    pub fn lacks_right(error: &io::Error) -> bool {
        error.kind() == io::ErrorKind::PermissionDenied && !Self::of(error).is_some_and(|own| own.blames_keys)
    }

    fn of(error: &io::Error) -> Option<&Self> {
        error.get_ref()?.downcast_ref()
    }
    pub fn io(kind: io::ErrorKind, problem: impl fmt::Display, remedy: &str) -> io::Error {
        io::Error::new(kind, Self { problem: problem.to_string(), remedy: remedy.into(), blames_keys: false })
    }

    fn remedy(error: &io::Error) -> Option<&str> {
        Some(&Self::of(error)?.remedy)
    }

    pub fn copy_of(error: &io::Error) -> io::Error {
        match Self::of(error) {
            Some(own) => io::Error::new(error.kind(), own.clone()),
            None => Self::io(error.kind(), error, "Try again"),
        }
    }
}

impl fmt::Display for StoreError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.problem)
    }
}

impl std::error::Error for StoreError {}

/// Returns early with an [`ErrorKind::Invalid`] error. Takes an optional path, then `format!` arguments.
macro_rules! refuse {
    ($reason:literal $($arguments:tt)*) => {
        return Err($crate::Error::invalid(format!($reason $($arguments)*)))
    };
    ($path:expr, $($reason:tt)*) => {
        return Err($crate::Error::invalid(format!($($reason)*)).at(&$path))
    };
}
pub(crate) use refuse;

/// Converts the value of `option` to a count, and fails unless it is at least 1.
pub(crate) fn positive(option: &str, value: impl TryInto<usize> + fmt::Display + Copy) -> Result<usize> {
    match value.try_into() {
        Ok(count @ 1..) => Ok(count),
        _ => refuse!("{option} can't be {value}. Give a whole number of at least 1"),
    }
}

/// Maps errors to `None`, except I/O errors, which say nothing about the contents.
pub(crate) fn if_usable<T>(result: Result<T>) -> Result<Option<T>> {
    match result {
        Err(error) if error.kind() == ErrorKind::Io => Err(error),
        result => Ok(result.ok()),
    }
}
