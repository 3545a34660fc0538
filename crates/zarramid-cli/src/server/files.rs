//! Sending a file, or a range of it.

use std::{ops::Range, sync::Arc};

use axum::body::Body;
use axum::http::{Method, StatusCode, header, request::Parts};
use axum::response::{IntoResponse, Response};
use futures_util::stream;
use http_range_header::parse_range_header;
use zarramid::serve::{ServedFile, ServedFolder};
use zarramid::{Error, Result};

const PIECE_BYTES: u64 = 4 << 20;

/// Answers a request for a file, or returns `None` if there is no such file.
/// Only the viewer's own files (`is_viewer`) get content types that a browser would execute.
pub fn respond(
    folder: &ServedFolder,
    path: &str,
    request: &Parts,
    is_viewer: bool,
) -> Result<Option<Response>> {
    let given = |name| request.headers.get(name).and_then(|value| value.to_str().ok());
    let is_whole =
        request.method == Method::GET && given(header::RANGE).or(given(header::IF_NONE_MATCH)).is_none();
    let Some(file) = folder.file(path, is_whole)? else { return Ok(None) };
    let (size, tag) = (file.size(), file.tag.as_ref().map(|tag| format!("\"{tag}\"")));
    let mut response = Response::builder()
        .header(header::ACCEPT_RANGES, "bytes")
        .header(header::CONTENT_TYPE, content_type(path, is_viewer));
    if let Some(tag) = &tag {
        response = response.header(header::ETAG, tag);
        if given(header::IF_NONE_MATCH) == Some(tag) {
            return Ok(Some((StatusCode::NOT_MODIFIED, [(header::ETAG, tag)]).into_response()));
        }
    }
    let is_same = given(header::IF_RANGE).is_none_or(|known| Some(known) == tag.as_deref());
    // A header that isn't one valid range is ignored, as HTTP allows.
    let ranges = given(header::RANGE).filter(|_| is_same).and_then(|text| parse_range_header(text).ok());
    let range =
        match ranges.filter(|ranges| ranges.len() == 1).map(|ranges| ranges.validate(size).ok()?.pop()) {
            None => 0..size,
            Some(None) => {
                let whole = [(header::CONTENT_RANGE, format!("bytes */{size}"))];
                return Ok(Some((StatusCode::RANGE_NOT_SATISFIABLE, whole).into_response()));
            }
            Some(Some(range)) => {
                let sent = format!("bytes {}-{}/{size}", range.start(), range.end());
                response = response.status(StatusCode::PARTIAL_CONTENT).header(header::CONTENT_RANGE, sent);
                *range.start()..range.end() + 1
            }
        };
    let response = response.header(header::CONTENT_LENGTH, range.end - range.start);
    response.body(body(file.into(), range)).map(Some).map_err(Error::external)
}

fn body(file: Arc<ServedFile>, range: Range<u64>) -> Body {
    Body::from_stream(stream::try_unfold(range, move |Range { start, end }| {
        let (file, len) = (file.clone(), PIECE_BYTES.min(end - start));
        async move {
            if len == 0 {
                return Ok::<_, Error>(None);
            }
            let piece = tokio::task::spawn_blocking(move || file.read(start, len as usize)).await;
            Ok(Some((piece.map_err(Error::external)??, start + len..end)))
        }
    }))
}

fn content_type(path: &str, is_viewer: bool) -> &'static str {
    match path.rsplit('.').next().unwrap_or_default() {
        "json" | "zattrs" | "zarray" | "zgroup" | "zmetadata" => "application/json",
        "html" if is_viewer => "text/html; charset=utf-8",
        "js" if is_viewer => "text/javascript",
        "css" if is_viewer => "text/css",
        "wasm" if is_viewer => "application/wasm",
        _ => "application/octet-stream",
    }
}
