//! Sends one HTTP request: applies timeouts, and decides whether to retry.
//!
//! `object_store` runs the retries. By default it doesn't retry after a dropped connection, but all our
//! requests are safe to repeat.

use std::future::Future;
use std::io::Read;
use std::pin::pin;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use async_trait::async_trait;
use futures_util::StreamExt;
use futures_util::future::{Either, select};
use http::{HeaderName, HeaderValue, Method, StatusCode, header};
use object_store::client::{
    HttpClient, HttpConnector, HttpError, HttpErrorKind, HttpRequest, HttpResponse, HttpResponseBody,
    HttpService, ReqwestConnector,
};
use object_store::{ClientOptions, GetResult};
use parking_lot::Mutex;
use percent_encoding::percent_decode_str;
use tokio::sync::Semaphore;

use super::failure::{RequestFailure, root_cause};
use super::signer::{Signer, TOKEN_HEADER};
use super::window::MAX_REQUESTS;
use crate::base::{INTERRUPT_POLL_INTERVAL, interrupt};
use crate::storage::names::{LOCK, PRIVATE_FOLDER};

/// Responses up to this size are buffered. Of a longer response, only the headers are used.
pub(super) const MAX_RESPONSE_BYTES: u64 = 32 << 20;
/// How long a server may keep failing before retries stop.
pub(super) const RETRY_TIMEOUT: Duration = Duration::from_secs(60);
/// Replaces [`RETRY_TIMEOUT`] for a server that has never answered.
const FIRST_CONTACT_TIMEOUT: Duration = Duration::from_secs(1);
/// The longest pause between attempts, and so roughly the longest delay of Ctrl-C.
pub(super) const MAX_BACKOFF: Duration = Duration::from_secs(3);
const SLOWEST_BYTES_PER_SECOND: u64 = 32 << 10;
/// The error code for an Azure copy that goes on after its request has been answered.
pub(super) const PENDING_COPY: &str = "PendingCopyOperation";

/// The server's clock when it answered.
#[derive(Clone, Copy)]
pub(super) struct ServerTime(SystemTime);

impl ServerTime {
    pub fn of(answer: &GetResult) -> Option<SystemTime> {
        answer.extensions.get::<Option<Self>>()?.map(|time| time.0)
    }
}

/// Marks a request that the server should refuse. Some then hang up, which would fail the next request.
#[derive(Clone)]
pub(super) struct ExpectsRefusal;

/// What Azure says about the last copy to an object.
#[derive(Clone, PartialEq)]
pub(super) struct CopyStatus {
    /// One of `pending`, `success`, `aborted` and `failed`.
    pub state: String,
    pub progress: Option<String>,
}

#[derive(Debug, Clone)]
pub(super) struct Connector {
    /// How long to wait for the server to send anything.
    pub timeout: Duration,
    /// Whether to decode `Content-Encoding: gzip`, as a browser does.
    pub decodes_gzip: bool,
    pub signer: Option<Arc<Signer>>,
}

impl HttpConnector for Connector {
    fn connect(&self, options: &ClientOptions) -> object_store::Result<HttpClient> {
        let client = ReqwestConnector::default().connect(options)?;
        let health = ServerHealth { created: Instant::now(), has_answered: false, failing: None };
        let (settings, slots) = (self.clone(), Semaphore::new(MAX_REQUESTS));
        Ok(HttpClient::new(Transport { client, settings, slots, health: health.into() }))
    }
}

#[derive(Debug)]
struct Transport {
    client: HttpClient,
    settings: Connector,
    slots: Semaphore,
    health: Mutex<ServerHealth>,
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
        let result = match select(pin!(self.attempt_in_turn(request)), pin!(interrupted)).await {
            Either::Left((result, _)) => result,
            Either::Right(_) => Err(RequestFailure::unanswered(&host, "it was interrupted")),
        };
        let mut health = self.health.lock();
        let is_transient = result.as_ref().is_err_and(|failure| failure.is_transient);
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
    /// Waits for a free slot and sends the request: once more, if the answer shows how to sign it better.
    async fn attempt_in_turn(&self, mut request: HttpRequest) -> Result<HttpResponse, RequestFailure> {
        // A lease could expire behind thousands of uploads.
        let path = percent_decode_str(request.uri().path()).decode_utf8_lossy();
        let is_lease = path.rsplit('/').take(2).eq([LOCK, PRIVATE_FOLDER]);
        let _slot = if is_lease { None } else { self.slots.acquire().await.ok() };
        let Some(signer) = &self.settings.signer else { return self.attempt(request).await };
        signer.update(&mut request).await?;
        let result = self.attempt(request.clone()).await;
        match &result {
            Err(failure) if signer.correct(&mut request, failure).await? => self.attempt(request).await,
            _ => result,
        }
    }

    async fn attempt(&self, mut request: HttpRequest) -> Result<HttpResponse, RequestFailure> {
        if request.extensions().get::<ExpectsRefusal>().is_some() {
            request.headers_mut().insert(header::CONNECTION, HeaderValue::from_static("close"));
        }
        let host = host_of(&request);
        let timed_out = |_| RequestFailure::unanswered(&host, "timed out");
        let broken = |error: HttpError| RequestFailure::unanswered(&host, root_cause(&error));
        let (is_head, copies) = (request.method() == Method::HEAD, is_copy(&request));
        // S3 sends its status before it copies an object or completes a multipart upload.
        let completes_upload = request.method() == Method::POST
            && request.uri().query().is_some_and(|query| query.contains("uploadId="));
        let late_action = (completes_upload.then_some("complete the upload of its parts"))
            .or(request.headers().contains_key("x-amz-copy-source").then_some("copy it"));
        let token = request.headers().get(TOKEN_HEADER).and_then(|it| it.to_str().ok()).map(String::from);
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
        let [state, progress] = ["x-ms-copy-status", "x-ms-copy-progress"]
            .map(|it| text(HeaderName::from_static(it)).map(String::from));
        let is_pending = copies && state.as_deref() == Some("pending");
        head.extensions.insert(state.map(|state| CopyStatus { state, progress }));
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
                return Err(RequestFailure::new(Some(head.status), problem, "Download it first"));
            }
        }
        // A server may echo a session token, which only the provider of the keys knows to be secret.
        if let Some(token) =
            token.filter(|it| it.len() > 5 && (late_action.is_some() || !head.status.is_success()))
        {
            bytes = String::from_utf8_lossy(&bytes).replace(&token, "***").into();
        }
        if let Some(failure) =
            late_action.and_then(|action| RequestFailure::from_success_body(action, head.status, &bytes))
        {
            return Err(failure);
        }
        if let Some(failure) = RequestFailure::from_response(head.status, &head.headers, &bytes) {
            return Err(failure);
        }
        if is_pending {
            let mut failure = RequestFailure::new(
                Some(head.status),
                format!("{host} is still copying it"),
                "Try again later",
            );
            failure.code = Some(PENDING_COPY.into());
            return Err(failure);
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
            Err(RequestFailure::new(Some(StatusCode::OK), problem, "Download it first"))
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
