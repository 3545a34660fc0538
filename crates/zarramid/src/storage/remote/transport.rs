//! Sends one HTTP request: applies timeouts, decides whether to retry, and describes failures.
//!
//! `object_store` runs the retries. By default it doesn't retry after a dropped connection, but all our
//! requests are safe to repeat. Its messages are replaced, since their URLs and bodies can contain secrets.

use std::error::Error;
use std::fmt;
use std::future::Future;
use std::io::{self, Read};
use std::pin::pin;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use async_trait::async_trait;
use futures_util::StreamExt;
use futures_util::future::{Either, select};
use http::{HeaderMap, Method, StatusCode, header};
use object_store::ClientOptions;
use object_store::client::{
    HttpClient, HttpConnector, HttpError, HttpErrorKind, HttpRequest, HttpResponse, HttpResponseBody,
    HttpService, ReqwestConnector,
};
use parking_lot::Mutex;

use crate::base::{INTERRUPT_POLL_INTERVAL, StoreError, interrupt};

/// Responses up to this size are buffered. Of a longer response, only the headers are used.
pub(super) const MAX_RESPONSE_BYTES: u64 = 32 << 20;
/// How long a server may keep failing before retries stop.
pub(super) const RETRY_TIMEOUT: Duration = Duration::from_secs(60);
/// Replaces [`RETRY_TIMEOUT`] for a server that has never answered.
const FIRST_CONTACT_TIMEOUT: Duration = Duration::from_secs(1);
/// The longest pause between attempts, and so roughly the longest delay of Ctrl-C.
pub(super) const MAX_BACKOFF: Duration = Duration::from_secs(3);
const SLOWEST_BYTES_PER_SECOND: u64 = 32 << 10;

/// The server's clock when it answered.
#[derive(Clone, Copy)]
pub(super) struct ServerTime(pub SystemTime);

#[derive(Debug, Clone)]
pub(super) struct Connector {
    /// How long to wait for the server to send anything.
    pub timeout: Duration,
    /// Whether to decode `Content-Encoding: gzip`, as a browser does.
    pub decodes_gzip: bool,
}

impl HttpConnector for Connector {
    fn connect(&self, options: &ClientOptions) -> object_store::Result<HttpClient> {
        // Fails only if the program has installed another provider, such as a post-quantum one.
        #[allow(deprecated)]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let client = ReqwestConnector::default().connect(options)?;
        let health = ServerHealth { created: Instant::now(), has_answered: false, failing: None };
        Ok(HttpClient::new(Transport { client, settings: self.clone(), health: Arc::new(health.into()) }))
    }
}

#[derive(Debug)]
struct Transport {
    client: HttpClient,
    settings: Connector,
    health: Arc<Mutex<ServerHealth>>,
}

#[derive(Debug)]
struct ServerHealth {
    created: Instant,
    has_answered: bool,
    /// The times of the first and last of the consecutive failures.
    failing: Option<(Instant, Instant)>,
}

impl ServerHealth {
    /// Records a failure, and returns whether to retry. The timeout is shared, so cleanup doesn't wait again.
    fn record_failure(&mut self) -> bool {
        let now = Instant::now();
        let since =
            self.failing.filter(|(_, last)| now - *last < RETRY_TIMEOUT / 2).map_or(now, |(first, _)| first);
        self.failing = Some((since, now));
        let timeout = if self.has_answered { RETRY_TIMEOUT } else { FIRST_CONTACT_TIMEOUT };
        !self.is_interrupted() && now - since < timeout
    }

    /// Whether the user has just interrupted, or did so during these failures.
    fn is_interrupted(&self) -> bool {
        let is_ongoing = |at| {
            self.failing.is_some_and(|(first, last)| {
                first <= at + 2 * MAX_BACKOFF && last.elapsed() < RETRY_TIMEOUT / 2
            })
        };
        // A Ctrl-C from before this client existed was meant for other work.
        interrupt::last()
            .filter(|&at| at >= self.created)
            .is_some_and(|at| at.elapsed() < 2 * MAX_BACKOFF || is_ongoing(at))
    }
}

/// Why an attempt failed.
#[derive(Debug, Clone)]
pub(super) struct RequestFailure {
    /// `None` if there was no response.
    pub status: Option<StatusCode>,
    problem: String,
    remedy: String,
}

#[async_trait]
impl HttpService for Transport {
    async fn call(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        let (host, may_stop) = (host_of(&request), !is_copy(&request));
        let interrupted = async {
            tokio::time::sleep(MAX_BACKOFF).await;
            while !(may_stop && self.health.lock().is_interrupted()) {
                tokio::time::sleep(INTERRUPT_POLL_INTERVAL).await;
            }
        };
        let result = match select(pin!(self.attempt(request)), pin!(interrupted)).await {
            Either::Left((result, _)) => result,
            Either::Right(_) => Err(RequestFailure::unanswered(&host, "it was interrupted".into())),
        };
        let mut health = self.health.lock();
        let is_transient = result.as_ref().is_err_and(RequestFailure::is_transient);
        if !is_transient {
            health.failing = None;
        }
        let kind = if is_transient && health.record_failure() {
            HttpErrorKind::Request
        } else {
            HttpErrorKind::Unknown
        };
        result.map_err(|failure| HttpError::new(kind, failure))
    }
}

impl Transport {
    async fn attempt(&self, request: HttpRequest) -> Result<HttpResponse, RequestFailure> {
        let host = host_of(&request);
        let timed_out = |_| RequestFailure::unanswered(&host, "timed out".into());
        let broken = |error: HttpError| RequestFailure::unanswered(&host, root_cause(&error).to_string());
        let (is_head, copies) = (request.method() == Method::HEAD, is_copy(&request));
        // S3 sends its status before it copies an object or completes a multipart upload.
        let completes_upload = request.method() == Method::POST
            && request.uri().query().is_some_and(|query| query.contains("uploadId="));
        let may_fail_late = completes_upload || request.headers().contains_key("x-amz-copy-source");
        let sending = Duration::from_secs(request.body().content_length() as u64 / SLOWEST_BYTES_PER_SECOND);
        let limit = self.settings.timeout * if copies { 10 } else { 1 } + sending;
        let response = tokio::time::timeout(limit, self.client.execute(request)).await.map_err(timed_out)?;
        let response = response.map_err(|error| {
            self.health.lock().has_answered |= error.kind() != HttpErrorKind::Connect;
            broken(error)
        });
        let (mut head, body) = response?.into_parts();
        self.health.lock().has_answered = true;

        let text = |name| head.headers.get(name).and_then(|value| value.to_str().ok());
        let date = text(header::DATE).and_then(|date| httpdate::parse_http_date(date).ok());
        let content_length = text(header::CONTENT_LENGTH).and_then(|len| len.parse::<u64>().ok());
        let is_gzip = self.settings.decodes_gzip && text(header::CONTENT_ENCODING) == Some("gzip");
        head.extensions.insert(date.map(ServerTime));
        if content_length.is_some_and(|len| len > MAX_RESPONSE_BYTES) && head.status.is_success() {
            return Ok(HttpResponse::from_parts(head, body));
        }
        let capacity = content_length.filter(|_| !is_head).unwrap_or(0).min(MAX_RESPONSE_BYTES);
        let (mut stream, mut bytes) = (body.bytes_stream(), Vec::with_capacity(capacity as usize));
        while let Some(piece) = tokio::time::timeout(limit, stream.next()).await.map_err(timed_out)? {
            bytes.extend_from_slice(&piece.map_err(broken)?);
            if bytes.len() as u64 > 8 * MAX_RESPONSE_BYTES {
                let problem = format!("{host} sends a long file without stating its length");
                return Err(RequestFailure {
                    status: Some(head.status),
                    problem,
                    remedy: "Download it first".into(),
                });
            }
        }
        if let Some(failure) =
            RequestFailure::from_success_body(head.status, &bytes).filter(|_| may_fail_late)
        {
            return Err(failure);
        }
        if let Some(failure) = RequestFailure::from_response(head.status, &head.headers, &bytes) {
            return Err(failure);
        }
        // Azure may answer before the copy is done, and the caller would remove the source next.
        if copies && head.headers.get("x-ms-copy-status").is_some_and(|status| status == "pending") {
            let (problem, remedy) = (format!("{host} has not finished copying it"), "Try again later".into());
            return Err(RequestFailure { status: Some(head.status), problem, remedy });
        }
        if is_gzip && head.status == StatusCode::OK {
            head.headers.remove(header::CONTENT_LENGTH);
            bytes = if is_head { bytes } else { gunzip(&bytes, &host)? };
        }
        head.headers.entry(header::CONTENT_LENGTH).or_insert(bytes.len().into());
        Ok(HttpResponse::from_parts(head, HttpResponseBody::from(bytes)))
    }
}

fn host_of(request: &HttpRequest) -> String {
    request.uri().authority().map_or_else(String::new, ToString::to_string)
}

fn is_copy(request: &HttpRequest) -> bool {
    request.headers().keys().any(|name| name.as_str().ends_with("-copy-source"))
}

fn gunzip(compressed: &[u8], host: &str) -> Result<Vec<u8>, RequestFailure> {
    let mut bytes = Vec::new();
    match flate2::bufread::MultiGzDecoder::new(compressed)
        .take(MAX_RESPONSE_BYTES + 1)
        .read_to_end(&mut bytes)
    {
        Ok(len) if len as u64 <= MAX_RESPONSE_BYTES => Ok(bytes),
        _ => {
            let problem = format!("{host} sends it as gzip data that is damaged or unpacks to over 32 MiB");
            Err(RequestFailure { status: Some(StatusCode::OK), problem, remedy: "Download it first".into() })
        }
    }
}

/// Awaits `request`, and calls `poll` at regular intervals.
pub(super) async fn await_with_poll<T>(request: impl Future<Output = T>, poll: impl Fn()) -> T {
    let mut request = pin!(request);
    loop {
        match tokio::time::timeout(INTERRUPT_POLL_INTERVAL, &mut request).await {
            Ok(answer) => return answer,
            Err(_) => poll(),
        }
    }
}

fn causes<'a>(error: &'a (dyn Error + 'static)) -> impl Iterator<Item = &'a (dyn Error + 'static)> {
    std::iter::successors(Some(error), |&error| error.source())
}

fn root_cause<'a>(error: &'a (dyn Error + 'static)) -> &'a dyn Error {
    causes(error).last().unwrap_or(error)
}

impl RequestFailure {
    pub fn find_in(error: &object_store::Error) -> Option<&Self> {
        causes(error).find_map(|cause| cause.downcast_ref())
    }

    fn unanswered(host: &str, cause: String) -> Self {
        let problem = format!("the connection to {host} failed ({cause})");
        Self { status: None, problem, remedy: "Check the address and the network, and try again".into() }
    }

    /// Detects a failure behind a success status: `body` holds an error, or lacks the result.
    fn from_success_body(status: StatusCode, body: &[u8]) -> Option<Self> {
        let text = String::from_utf8_lossy(body);
        if !status.is_success() || text.contains("Result") && !text.contains("<Error>") {
            return None;
        }
        let failure = Self::from_response(StatusCode::SERVICE_UNAVAILABLE, &HeaderMap::new(), body)?;
        let problem = failure
            .problem
            .replace(&StatusCode::SERVICE_UNAVAILABLE.to_string(), &format!("{status}, but has not done it"));
        Some(Self { problem, ..failure })
    }

    /// Describes an error response, unless `object_store` handles it correctly. Only a 404 means absent.
    fn from_response(status: StatusCode, headers: &HeaderMap, body: &[u8]) -> Option<Self> {
        if status.is_success() {
            return None;
        }
        let body = String::from_utf8_lossy(body);
        let field =
            |name: &str| Some(body.split_once(&format!("<{name}>"))?.1.split(['<', '\n']).next()?.trim());
        let region = headers.get("x-amz-bucket-region").and_then(|region| region.to_str().ok());
        let remedy = match (status.as_u16(), field("Code"), region.or(field("Region"))) {
            (404, Some("NoSuchBucket" | "ContainerNotFound"), _) => {
                "Create the bucket, or check its name".into()
            }
            (404 | 409 | 412, ..) => return None,
            (301 | 307 | 400, _, Some(region)) => {
                format!("If its region is {region:.40}, set the storage option region")
            }
            (401 | 403, ..) => {
                "Check the credentials and their permissions, which must include listing".into()
            }
            (408 | 429 | 500 | 502..=504, ..) => "Try again later".into(),
            _ => "Check the address and the storage options".into(),
        };
        let details = ["Code", "Message"].into_iter().filter_map(field);
        let problem = details.fold(format!("the server answers {status}"), |problem, detail| {
            format!("{problem}: {:.300}", detail.trim_end_matches('.'))
        });
        Some(Self { status: Some(status), problem, remedy })
    }

    fn is_transient(&self) -> bool {
        self.status.is_none_or(|status| matches!(status.as_u16(), 408 | 429 | 500 | 502..=504))
            || self.problem.contains(": RequestTimeout")
    }
}

/// Converts an `object_store` error to a problem and a remedy for users. `scrub` masks secrets.
pub(super) fn to_io_error(error: &object_store::Error, scrub: impl Fn(String) -> String) -> io::Error {
    let (kind, problem, remedy) = match (RequestFailure::find_in(error), error) {
        (Some(RequestFailure { status, problem, remedy }), _) => {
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
