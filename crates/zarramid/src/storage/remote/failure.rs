//! Describes failed requests. `object_store`'s messages are replaced, since their URLs and bodies can hold secrets.

use std::error::Error;
use std::{fmt, io};

use http::{HeaderMap, StatusCode};

use crate::base::StoreError;

/// Why an attempt failed.
#[derive(Debug, Clone)]
pub(super) struct RequestFailure {
    /// `None` if there was no response.
    pub status: Option<StatusCode>,
    /// The server's name for the error, such as `ExpiredToken`. The answer to a HEAD request has none.
    pub code: Option<String>,
    /// The bucket's region, if the request was meant for another.
    pub region: Option<String>,
    pub is_transient: bool,
    problem: String,
    remedy: String,
}

pub(super) fn causes<'a>(
    error: &'a (dyn Error + 'static),
) -> impl Iterator<Item = &'a (dyn Error + 'static)> {
    std::iter::successors(Some(error), |&error| error.source())
}

pub(super) fn root_cause<'a>(error: &'a (dyn Error + 'static)) -> &'a dyn Error {
    causes(error).last().unwrap_or(error)
}

/// Returns the first line of the XML element `name`.
fn field<'b>(body: &'b str, name: &str) -> Option<&'b str> {
    Some(body.split_once(&format!("<{name}>"))?.1.split(['<', '\n']).next()?.trim())
}

impl RequestFailure {
    /// Creates a failure that is not worth retrying.
    pub fn new(status: Option<StatusCode>, problem: String, remedy: &str) -> Self {
        Self { status, code: None, region: None, is_transient: false, problem, remedy: remedy.into() }
    }

    pub fn find_in(error: &object_store::Error) -> Option<&Self> {
        causes(error).find_map(|cause| cause.downcast_ref())
    }

    pub fn status_of(error: &object_store::Error) -> Option<u16> {
        Some(Self::find_in(error)?.status?.as_u16())
    }

    /// Whether the server's code says that the keys are no longer valid. A URL that is signed for another file gets other codes.
    pub fn blames_keys(&self) -> bool {
        let others = ["InvalidAccessKeyId", "RequestTimeTooSkewed"];
        self.code.as_deref().is_some_and(|code| code.contains("Token") || others.contains(&code))
    }

    pub fn unanswered(host: &str, cause: impl fmt::Display) -> Self {
        let problem = format!("the connection to {host} failed ({cause})");
        Self {
            is_transient: true,
            ..Self::new(None, problem, "Check the address and the network, and try again")
        }
    }

    /// Describes the code and the message in an error's `body`, after `problem`.
    fn from_body(status: StatusCode, problem: String, body: &str, remedy: &str) -> Self {
        let details = ["Code", "Message"].into_iter().filter_map(|name| field(body, name));
        let problem = details
            .fold(problem, |problem, detail| format!("{problem}: {:.300}", detail.trim_end_matches('.')));
        Self { code: field(body, "Code").map(String::from), ..Self::new(Some(status), problem, remedy) }
    }

    /// Detects that `action` has failed behind a success status: `body` holds an error, or lacks the result.
    pub fn from_success_body(action: &str, status: StatusCode, body: &[u8]) -> Option<Self> {
        let body = String::from_utf8_lossy(body);
        if !status.is_success() || body.contains("Result") && !body.contains("<Error>") {
            return None;
        }
        let is_final = matches!(
            field(&body, "Code"),
            Some("AccessDenied" | "EntityTooSmall" | "EntityTooLarge" | "InvalidPart" | "InvalidPartOrder")
        );
        let problem = format!("the server answered {status}, but then failed to {action}");
        let remedy = if is_final { "Check the bucket's permissions and limits" } else { "Try again later" };
        Some(Self { is_transient: !is_final, ..Self::from_body(status, problem, &body, remedy) })
    }

    /// Describes an error response, unless `object_store` handles it correctly. Only a 404 means absent.
    pub fn from_response(status: StatusCode, headers: &HeaderMap, body: &[u8]) -> Option<Self> {
        if status.is_success() {
            return None;
        }
        let body = String::from_utf8_lossy(body);
        let (code, number) = (field(&body, "Code"), status.as_u16());
        let region = headers.get("x-amz-bucket-region").and_then(|region| region.to_str().ok());
        let is_for_region = matches!(number, 301 | 307)
            || number == 400 && matches!(code, None | Some("AuthorizationHeaderMalformed" | "InvalidRegion"));
        let region = region.or(field(&body, "Region")).filter(|_| is_for_region);
        let is_transient = matches!(number, 408 | 429 | 500 | 502..=504) || code == Some("RequestTimeout");
        let remedy = match (number, code, region) {
            (404, Some("NoSuchBucket" | "ContainerNotFound"), _) => "Create the bucket, or check its name",
            (404 | 409 | 412, ..) => return None,
            (.., Some(region)) => &format!("If its region is {region:.40}, set the storage option region"),
            (_, Some("ExpiredToken" | "TokenRefreshRequired"), _) => {
                "The keys have expired, so get new ones. Those of a profile in ~/.aws are renewed during a job"
            }
            (401 | 403, ..) => "Check the credentials and their permissions, which must include listing",
            _ if is_transient => "Try again later",
            _ => "Check the address and the storage options",
        };
        let failure = Self::from_body(status, format!("the server answers {status}"), &body, remedy);
        Some(Self { region: region.map(String::from), is_transient, ..failure })
    }
}

/// Converts an `object_store` error to a problem and a remedy for users. `scrub` masks secrets.
pub(super) fn to_io_error(error: &object_store::Error, scrub: impl Fn(String) -> String) -> io::Error {
    let (kind, problem, remedy) = match (RequestFailure::find_in(error), error) {
        (Some(failure @ RequestFailure { status, problem, remedy, .. }), _) => {
            if failure.blames_keys() {
                return StoreError::refused_keys(scrub(problem.clone()), remedy);
            }
            let kind = match status.map(|status| status.as_u16()) {
                Some(401 | 403) => io::ErrorKind::PermissionDenied,
                Some(404) => io::ErrorKind::NotFound,
                Some(501) => io::ErrorKind::Unsupported,
                _ => io::ErrorKind::Other,
            };
            (kind, problem.clone(), remedy.as_str())
        }
        (_, object_store::Error::NotFound { .. }) => {
            (io::ErrorKind::NotFound, "it doesn't exist".into(), "Check the path")
        }
        (_, object_store::Error::Precondition { .. }) => {
            (io::ErrorKind::Other, "it was replaced while it was in use".into(), "Try again")
        }
        _ => {
            (io::ErrorKind::Other, root_cause(error).to_string(), "Check the address and the storage options")
        }
    };
    StoreError::io(kind, scrub(problem), remedy)
}

impl fmt::Display for RequestFailure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.problem)
    }
}

impl Error for RequestFailure {}
