//! The web server of `serve` and `view`. It only reads, and answers only below a path that can't be guessed.

mod files;
mod viewer;

use std::io;
use std::net::{IpAddr, SocketAddr, TcpListener};
use std::{sync::Arc, time::Duration};

use axum::extract::Request;
use axum::http::{HeaderValue, Method, StatusCode, header, request::Parts};
use axum::response::{IntoResponse, Response};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use zarramid::serve::ServedFolder;
use zarramid::{Error, ErrorKind, Result};

use crate::args::{ServeArgs, ServerFlags};
use crate::places::Places;
use crate::terminal;
pub use viewer::view;

const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'.').remove(b'-').remove(b'_').remove(b'~');
/// Each may hold a piece of a file, or a chunk.
const MOST_READS: usize = 16;
const HEADERS: [(&str, &str); 7] = [
    ("access-control-allow-origin", "*"),
    ("access-control-allow-methods", "GET, HEAD, OPTIONS"),
    ("access-control-allow-headers", "*"),
    ("access-control-allow-private-network", "true"),
    ("access-control-expose-headers", "Content-Range, Content-Length, Accept-Ranges, ETag"),
    ("x-content-type-options", "nosniff"),
    ("referrer-policy", "no-referrer"),
];

pub fn serve(args: &ServeArgs, places: &Places, interrupted: &dyn Fn() -> bool) -> Result<()> {
    let folder = ServedFolder::open(places.at(&args.path)?)?;
    let name = Some(folder.name()).filter(|name| !name.is_empty()).unwrap_or("data".into());
    let server = Server::bind(&args.server)?;
    terminal::result(format_args!("{}/{}", server.url(), utf8_percent_encode(&name, RESERVED)))?;
    server.run(interrupted, move |path, request| {
        let within = path.strip_prefix(&name).and_then(|path| path.strip_prefix('/'));
        within.map_or(Ok(None), |path| files::respond(&folder, path, request, false))
    })
}

struct Server {
    listener: TcpListener,
    address: SocketAddr,
    secret: String,
}

impl Server {
    fn bind(&ServerFlags { host, port }: &ServerFlags) -> Result<Self> {
        let failed = |cause: io::Error| {
            Error::external(format!(
                "cannot listen on {host} at port {port}: {cause}. Choose another port, or leave it out"
            ))
        };
        let listener = TcpListener::bind((host, port)).map_err(failed)?;
        let address = listener.set_nonblocking(true).and_then(|()| listener.local_addr()).map_err(failed)?;
        let mut secret = [0; 16];
        getrandom::fill(&mut secret).map_err(Error::external)?;
        Ok(Self { listener, address, secret: format!("{:032x}", u128::from_le_bytes(secret)) })
    }

    fn url(&self) -> String {
        let mut address = self.address;
        if address.ip().is_unspecified() {
            address.set_ip(if address.is_ipv4() {
                IpAddr::from([127, 0, 0, 1])
            } else {
                IpAddr::from(1_u128.to_be_bytes())
            });
        }
        format!("http://{address}/{}", self.secret)
    }

    /// Answers until Ctrl-C. `respond` gets the path after the secret, and may block.
    fn run(
        self,
        interrupted: &dyn Fn() -> bool,
        respond: impl Fn(&str, &Parts) -> Result<Option<Response>> + Send + Sync + 'static,
    ) -> Result<()> {
        terminal::message(match self.address.ip().is_loopback() {
            true => "Serving to this machine only. Stop with Ctrl-C",
            false => "Serving to the network, unencrypted: whoever has the URL can read it. Stop with Ctrl-C",
        });
        let shared = Arc::new((format!("/{}", self.secret), respond));
        let handle = move |request: Request| async move {
            let (request, _) = request.into_parts();
            let answer = tokio::task::spawn_blocking(move || answer(&shared.0, &request, &shared.1)).await;
            answer.unwrap_or_else(|_| StatusCode::INTERNAL_SERVER_ERROR.into_response())
        };
        let mut builder = tokio::runtime::Builder::new_multi_thread();
        let runtime = builder.worker_threads(2).max_blocking_threads(MOST_READS).enable_all().build();
        let runtime = runtime.map_err(Error::external)?;
        let listener = runtime.block_on(async { tokio::net::TcpListener::from_std(self.listener) });
        let listener = axum::serve::ListenerExt::tap_io(listener.map_err(Error::external)?, |socket| {
            drop(socket.set_nodelay(true))
        });
        runtime.spawn(axum::serve(listener, axum::Router::new().fallback(handle)).into_future());
        while !interrupted() {
            std::thread::sleep(Duration::from_millis(50));
        }
        runtime.shutdown_background();
        Err(Error::interrupted())
    }
}

fn answer(
    secret: &str,
    request: &Parts,
    respond: impl Fn(&str, &Parts) -> Result<Option<Response>>,
) -> Response {
    let path = request
        .uri
        .path()
        .strip_prefix(secret)
        .and_then(|path| path.strip_prefix('/').or(path.is_empty().then_some("")));
    let Some(path) = path.and_then(|path| percent_decode_str(path).decode_utf8().ok()) else {
        return StatusCode::NOT_FOUND.into_response();
    };
    let mut response = match request.method {
        Method::OPTIONS => StatusCode::NO_CONTENT.into_response(),
        Method::GET | Method::HEAD => match respond(&path, request) {
            Ok(response) => response.unwrap_or_else(|| StatusCode::NOT_FOUND.into_response()),
            Err(error) if error.kind() == ErrorKind::Invalid => StatusCode::FORBIDDEN.into_response(),
            Err(error) => {
                terminal::message(format_args!("error: {error}"));
                StatusCode::INTERNAL_SERVER_ERROR.into_response()
            }
        },
        _ => (StatusCode::METHOD_NOT_ALLOWED, [(header::ALLOW, "GET, HEAD, OPTIONS")]).into_response(),
    };
    let headers = response.headers_mut();
    headers.extend(
        HEADERS.map(|(name, value)| (header::HeaderName::from_static(name), HeaderValue::from_static(value))),
    );
    headers.insert(header::CACHE_CONTROL, HeaderValue::from_static("no-cache"));
    response
}
