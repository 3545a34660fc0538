//! One attempt at a request: its time limits, whether another is worth making, and its failure in words.
//!
//! `object_store` makes the retries. It would not repeat a request whose connection was cut, and all of
//! ours may be repeated. Its messages hold whole URLs and answers, and so at times secrets.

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

use crate::base::{GLANCE, StoreError, interrupt};

/// An answer up to this size is taken in whole. Of a longer one, only the head is of use.
pub(super) const MOST_BYTES: u64 = 32 << 20;
/// How long a server may fail before requests are no longer repeated, and how long one that has never answered.
pub(super) const PATIENCE: Duration = Duration::from_secs(60);
const FIRST_PATIENCE: Duration = Duration::from_secs(1);
/// The longest pause between attempts, and so about how long Ctrl-C may take.
pub(super) const LONGEST_PAUSE: Duration = Duration::from_secs(3);
const SLOWEST_BYTES_PER_SECOND: u64 = 32 << 10;

/// The server's clock when it answered.
#[derive(Clone, Copy)]
pub(super) struct ServerTime(pub SystemTime);

#[derive(Debug, Clone)]
pub(super) struct Connector {
    /// The longest silence.
    pub timeout: Duration,
    /// Whether a compressed answer stands for the file that it unpacks to, as it does in a browser.
    pub unpacks: bool,
}

impl HttpConnector for Connector {
    fn connect(&self, options: &ClientOptions) -> object_store::Result<HttpClient> {
        // It fails only if the program has chosen another already, as it may for post-quantum key exchange.
        #[allow(deprecated)]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let client = ReqwestConnector::default().connect(options)?;
        Ok(HttpClient::new(Transport { client, settings: self.clone(), health: Arc::default() }))
    }
}

#[derive(Debug)]
struct Transport {
    client: HttpClient,
    settings: Connector,
    health: Arc<Mutex<Health>>,
}

#[derive(Debug, Default)]
struct Health {
    has_answered: bool,
    /// The first and the last of the failures in a row.
    failing: Option<(Instant, Instant)>,
}

impl Health {
    /// Notes a failure, and says whether to try again. Tidying up after an outage is not to wait anew.
    fn is_hopeful(&mut self) -> bool {
        let now = Instant::now();
        let since =
            self.failing.filter(|(_, last)| now - *last < PATIENCE / 2).map_or(now, |(first, _)| first);
        self.failing = Some((since, now));
        !self.is_called_off() && now - since < if self.has_answered { PATIENCE } else { FIRST_PATIENCE }
    }

    /// Whether the user has just interrupted, or did so during these failures.
    fn is_called_off(&self) -> bool {
        let is_ongoing = |at| {
            self.failing
                .is_some_and(|(first, last)| first <= at + 2 * LONGEST_PAUSE && last.elapsed() < PATIENCE / 2)
        };
        interrupt::last().is_some_and(|at| at.elapsed() < 2 * LONGEST_PAUSE || is_ongoing(at))
    }
}

/// Why an attempt failed.
#[derive(Debug, Clone)]
pub(super) struct RequestFailure {
    /// Absent if there was no answer.
    pub status: Option<StatusCode>,
    problem: String,
    remedy: String,
}

#[async_trait]
impl HttpService for Transport {
    async fn call(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        let (host, may_stop) = (host_of(&request), !is_copy(&request));
        let given_up = async {
            tokio::time::sleep(LONGEST_PAUSE).await;
            while !(may_stop && self.health.lock().is_called_off()) {
                tokio::time::sleep(GLANCE).await;
            }
        };
        let result = match select(pin!(self.attempt(request)), pin!(given_up)).await {
            Either::Left((result, _)) => result,
            Either::Right(_) => Err(RequestFailure::unanswered(&host, "it was interrupted".into())),
        };
        let mut health = self.health.lock();
        let is_transient = result.as_ref().is_err_and(RequestFailure::is_transient);
        if !is_transient {
            health.failing = None;
        }
        let kind =
            if is_transient && health.is_hopeful() { HttpErrorKind::Request } else { HttpErrorKind::Unknown };
        result.map_err(|failure| HttpError::new(kind, failure))
    }
}

impl Transport {
    async fn attempt(&self, request: HttpRequest) -> Result<HttpResponse, RequestFailure> {
        let host = host_of(&request);
        let silent = |_| RequestFailure::unanswered(&host, "it stays silent".into());
        let broken = |error: HttpError| RequestFailure::unanswered(&host, root_cause(&error).to_string());
        let (is_head, copies) = (request.method() == Method::HEAD, is_copy(&request));
        // S3 sends its status before it copies an object, or joins the parts of one.
        let joins = request.method() == Method::POST
            && request.uri().query().is_some_and(|query| query.contains("uploadId="));
        let may_fail_late = joins || request.headers().contains_key("x-amz-copy-source");
        let sending = Duration::from_secs(request.body().content_length() as u64 / SLOWEST_BYTES_PER_SECOND);
        let limit = self.settings.timeout * if copies { 10 } else { 1 } + sending;
        let response = tokio::time::timeout(limit, self.client.execute(request)).await.map_err(silent)?;
        let response = response.map_err(|error| {
            self.health.lock().has_answered |= error.kind() != HttpErrorKind::Connect;
            broken(error)
        });
        let (mut head, body) = response?.into_parts();
        self.health.lock().has_answered = true;

        let text = |name| head.headers.get(name).and_then(|value| value.to_str().ok());
        let date = text(header::DATE).and_then(|date| httpdate::parse_http_date(date).ok());
        let stated = text(header::CONTENT_LENGTH).and_then(|len| len.parse::<u64>().ok());
        let is_packed = self.settings.unpacks && text(header::CONTENT_ENCODING) == Some("gzip");
        head.extensions.insert(date.map(ServerTime));
        if stated.is_some_and(|len| len > MOST_BYTES) && head.status.is_success() {
            return Ok(HttpResponse::from_parts(head, body));
        }
        let capacity = stated.filter(|_| !is_head).unwrap_or(0).min(MOST_BYTES);
        let (mut stream, mut bytes) = (body.bytes_stream(), Vec::with_capacity(capacity as usize));
        while let Some(piece) = tokio::time::timeout(limit, stream.next()).await.map_err(silent)? {
            bytes.extend_from_slice(&piece.map_err(broken)?);
            if bytes.len() as u64 > 8 * MOST_BYTES {
                let problem = format!("{host} sends a long file without stating its length");
                return Err(RequestFailure {
                    status: Some(head.status),
                    problem,
                    remedy: "Download it first".into(),
                });
            }
        }
        if let Some(failure) = RequestFailure::within_success(head.status, &bytes).filter(|_| may_fail_late) {
            return Err(failure);
        }
        if let Some(failure) = RequestFailure::of_answer(head.status, &head.headers, &bytes) {
            return Err(failure);
        }
        // Azure may answer before it has copied, and the original would be removed next.
        if copies && head.headers.get("x-ms-copy-status").is_some_and(|status| status == "pending") {
            let (problem, remedy) = (format!("{host} has not finished copying it"), "Try again later".into());
            return Err(RequestFailure { status: Some(head.status), problem, remedy });
        }
        if is_packed && head.status == StatusCode::OK {
            head.headers.remove(header::CONTENT_LENGTH);
            bytes = if is_head { bytes } else { unpacked(&bytes, &host)? };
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

fn unpacked(packed: &[u8], host: &str) -> Result<Vec<u8>, RequestFailure> {
    let mut bytes = Vec::new();
    match flate2::bufread::MultiGzDecoder::new(packed).take(MOST_BYTES + 1).read_to_end(&mut bytes) {
        Ok(len) if len as u64 <= MOST_BYTES => Ok(bytes),
        _ => {
            let problem = format!("{host} sends it with gzip, and that is damaged or unpacks to over 32 MiB");
            Err(RequestFailure { status: Some(StatusCode::OK), problem, remedy: "Download it first".into() })
        }
    }
}

/// Awaits `request`, and calls `glance` now and then.
pub(super) async fn watched<T>(request: impl Future<Output = T>, glance: impl Fn()) -> T {
    let mut request = pin!(request);
    loop {
        match tokio::time::timeout(GLANCE, &mut request).await {
            Ok(answer) => return answer,
            Err(_) => glance(),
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
    /// The one behind an error of `object_store`, if there is one.
    pub fn behind(error: &object_store::Error) -> Option<&Self> {
        causes(error).find_map(|cause| cause.downcast_ref())
    }

    fn unanswered(host: &str, cause: String) -> Self {
        let problem = format!("the connection to {host} failed ({cause})");
        Self { status: None, problem, remedy: "Check the address and the network, and try again".into() }
    }

    /// The failure of a request whose status says that it has succeeded, if its `body` lacks the result.
    fn within_success(status: StatusCode, body: &[u8]) -> Option<Self> {
        let text = String::from_utf8_lossy(body);
        if !status.is_success() || text.contains("Result") && !text.contains("<Error>") {
            return None;
        }
        let failure = Self::of_answer(StatusCode::SERVICE_UNAVAILABLE, &HeaderMap::new(), body)?;
        let problem = failure
            .problem
            .replace(&StatusCode::SERVICE_UNAVAILABLE.to_string(), &format!("{status}, but has not done it"));
        Some(Self { problem, ..failure })
    }

    /// `None` for the answers that `object_store` takes the right way. Only a 404 means that a file is absent.
    fn of_answer(status: StatusCode, headers: &HeaderMap, body: &[u8]) -> Option<Self> {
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
            (401 | 403, ..) => "Check the credentials and their rights, which must include listing".into(),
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

/// An error of `object_store` as the problem and remedy to show. `scrub` takes the secrets out.
pub(super) fn explained(error: &object_store::Error, scrub: impl Fn(String) -> String) -> io::Error {
    let (kind, problem, remedy) = match (RequestFailure::behind(error), error) {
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
            (io::ErrorKind::NotFound, "it is not there".into(), "Check the path")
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
