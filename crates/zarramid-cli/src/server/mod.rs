//! The web server of `serve` and `view`. It is read-only, and answers only below a secret random path.

mod files;
mod viewer;

use std::io;
use std::net::{IpAddr, SocketAddr, TcpListener};
use std::{sync::Arc, time::Duration};

use axum::extract::Request;
use axum::http::{HeaderValue, Method, StatusCode, header, request::Parts};
use axum::response::{IntoResponse, Response};
use axum::{Router, routing::get};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use tower_http::cors::{Any, CorsLayer};
use zarramid::serve::ServedFolder;
use zarramid::{Error, ErrorKind, Result};

use crate::addresses::Addresses;
use crate::args::{ServeArgs, ServerFlags};
use crate::terminal;
pub use viewer::view;

const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'.').remove(b'-').remove(b'_').remove(b'~');
/// Limits memory, since each read may hold a piece of a file or a chunk.
const MAX_READS: usize = 16;
const HEADERS: [(&str, &str); 3] = [
    ("cache-control", "no-cache"),
    ("x-content-type-options", "nosniff"),
    ("referrer-policy", "no-referrer"),
];

pub fn serve(args: &ServeArgs, addresses: &Addresses, interrupted: &dyn Fn() -> bool) -> Result<()> {
    let folder = ServedFolder::open(addresses.resolve(&args.path)?)?;
    let name = Some(folder.name()).filter(|name| !name.is_empty()).unwrap_or("data".into());
    let server = Server::bind(&args.server)?;
    terminal::print_result(format_args!("{}/{}", server.url(), utf8_percent_encode(&name, RESERVED)))?;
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

    /// Serves until Ctrl-C. `respond` gets the path after the secret, and may block.
    fn run(
        self,
        interrupted: &dyn Fn() -> bool,
        respond: impl Fn(&str, &Parts) -> Result<Option<Response>> + Send + Sync + 'static,
    ) -> Result<()> {
        terminal::print_message(match self.address.ip().is_loopback() {
            true => "Serving to this machine only. Stop with Ctrl-C",
            false => {
                "Serving to the network, unencrypted: anyone with the URL can read the data. Stop with Ctrl-C"
            }
        });
        let respond = Arc::new(respond);
        let handle = move |request: Request| async move {
            let (request, _) = request.into_parts();
            let answer = tokio::task::spawn_blocking(move || answer(&request, &*respond)).await;
            answer.unwrap_or_else(|_| StatusCode::INTERNAL_SERVER_ERROR.into_response())
        };
        // A viewer on any site may read, since only the user knows the secret.
        let cors = CorsLayer::new()
            .allow_origin(Any)
            .allow_headers(Any)
            .allow_methods([Method::GET, Method::HEAD, Method::OPTIONS])
            .allow_private_network(true)
            .expose_headers([
                header::CONTENT_RANGE,
                header::CONTENT_LENGTH,
                header::ACCEPT_RANGES,
                header::ETAG,
            ]);
        let router = Router::new().nest_service(&format!("/{}", self.secret), get(handle).layer(cors));
        let mut builder = tokio::runtime::Builder::new_multi_thread();
        let runtime = builder.worker_threads(2).max_blocking_threads(MAX_READS).enable_all().build();
        let runtime = runtime.map_err(Error::external)?;
        let listener = runtime.block_on(async { tokio::net::TcpListener::from_std(self.listener) });
        let listener = axum::serve::ListenerExt::tap_io(listener.map_err(Error::external)?, |socket| {
            drop(socket.set_nodelay(true))
        });
        runtime.spawn(axum::serve(listener, router).into_future());
        while !interrupted() {
            std::thread::sleep(Duration::from_millis(50));
        }
        runtime.shutdown_background();
        Err(Error::interrupted())
    }
}

fn answer(request: &Parts, respond: impl Fn(&str, &Parts) -> Result<Option<Response>>) -> Response {
    let path = percent_decode_str(request.uri.path().strip_prefix('/').unwrap_or_default()).decode_utf8();
    let mut response = match path.map_or(Ok(None), |path| respond(&path, request)) {
        Ok(response) => response.unwrap_or_else(|| StatusCode::NOT_FOUND.into_response()),
        Err(error) if error.kind() == ErrorKind::Invalid => StatusCode::FORBIDDEN.into_response(),
        Err(error) => {
            terminal::print_message(format_args!("error: {error}"));
            StatusCode::INTERNAL_SERVER_ERROR.into_response()
        }
    };
    let headers =
        HEADERS.map(|(name, value)| (header::HeaderName::from_static(name), HeaderValue::from_static(value)));
    response.headers_mut().extend(headers);
    response
}
