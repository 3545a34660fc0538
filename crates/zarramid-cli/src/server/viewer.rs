//! The `view` command, which serves Neuroglancer and a scene for it.

use std::convert::Infallible;
use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};
use std::process::Command;

use axum::body::Body;
use axum::http::{header, request::Parts};
use axum::response::{IntoResponse, Redirect};
use futures_util::{StreamExt, stream};
use zarramid::serve::{Scene, ServedFolder};
use zarramid::{Error, Result};

use super::{Server, files};
use crate::addresses::Addresses;
use crate::args::ViewArgs;
use crate::console::Console;
use crate::terminal;

/// Prints the package's folder without importing it, ignoring the working directory.
const FIND_PACKAGE: &str = "import sys; sys.path = [p for p in sys.path if p]; import importlib.util as u; \
                            print(u.find_spec('neuroglancer').submodule_search_locations[0])";

pub fn view(
    args: &ViewArgs,
    addresses: &Addresses,
    python: Option<&Path>,
    interrupted: &dyn Fn() -> bool,
) -> Result<()> {
    let console = &mut Console::new(false, interrupted);
    let scene = Scene::open(
        addresses.resolve(&args.path)?,
        args.well.as_ref(),
        args.lenient.with(args.series),
        console,
    )?;
    let client = args.client.clone().or_else(|| installed_client(python));
    let Some(client) = client.filter(|folder| folder.join("index.html").is_file()) else {
        let place =
            args.client.as_ref().map(|folder| format!(" in {}", folder.display())).unwrap_or_default();
        return Err(Error::external(format!(
            "Neuroglancer was not found{place}. Install it with pip install \"zarramid[view]\", or use \
             --client to give the folder of its index.html",
        )));
    };
    let (client, server) = (ServedFolder::open(client)?, Server::bind(&args.server)?);
    let (url, own_host, secret) =
        (format!("{}/", server.url()), server.address.to_string(), server.secret.clone());
    terminal::print_result(&url)?;
    if !args.no_browser && io::stdout().is_terminal() && open::that_detached(&url).is_err() {
        terminal::print_message("No browser could be started. Open the URL above in your browser");
    }
    // Use the Host header, since a tunnel may forward from another port.
    let root = move |request: &Parts| {
        let host = request.headers.get(header::HOST).and_then(|host| host.to_str().ok());
        format!("http://{}/{secret}", host.unwrap_or(&own_host))
    };
    server.run(interrupted, move |path, request| match path.split_once('/').unwrap_or((path, "")) {
        // The state can be too long for a redirect header, so the viewer fetches it from a URL.
        ("", "") => {
            Ok(Some(Redirect::to(&format!("{0}/v/scene/#!{0}/state.json", root(request))).into_response()))
        }
        ("state.json", "") => {
            let state = scene.state(&format!("{}/data", root(request)));
            Ok(Some(([(header::CONTENT_TYPE, "application/json")], state).into_response()))
        }
        ("data", path) => Ok(scene.file(path)?.map(IntoResponse::into_response)),
        // The Python package's client expects an event stream, and shows an error unless it stays open.
        ("events", _) => {
            let silence = stream::iter([Ok::<_, Infallible>(":\n\n")]).chain(stream::pending());
            Ok(Some(
                ([(header::CONTENT_TYPE, "text/event-stream")], Body::from_stream(silence)).into_response(),
            ))
        }
        ("v", path) => match path.strip_prefix("scene/") {
            Some(path) => {
                files::respond(&client, if path.is_empty() { "index.html" } else { path }, request, true)
            }
            None => Ok(None),
        },
        _ => Ok(None),
    })
}

/// Finds the client in the `neuroglancer` package of `python`, or else of the Python on the `PATH`.
fn installed_client(python: Option<&Path>) -> Option<PathBuf> {
    let pythons =
        python.map_or_else(|| vec![Path::new("python3"), Path::new("python")], |python| vec![python]);
    pythons.into_iter().find_map(|python| {
        let output = Command::new(python).args(["-X", "utf8", "-c", FIND_PACKAGE]).output().ok()?;
        let package = String::from_utf8(output.stdout).ok().filter(|_| output.status.success())?;
        Some(Path::new(package.lines().last()?).join("static").join("client"))
    })
}
