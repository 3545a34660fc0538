//! The URLs of buckets and web servers.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use percent_encoding::percent_decode_str;

use super::options::{Key, StorageOptions};
use super::service::{Service, is_plain_name, is_server_url};
use crate::base::{Result, refuse};

pub(crate) struct Url {
    pub(super) service: Service,
    /// The scheme, and the bucket or host.
    pub(super) origin: String,
    /// The normalised URL, without secrets.
    pub text: String,
    /// The login and the query string.
    pub(super) secrets: StorageOptions,
}

/// Splits a URL into its scheme and the rest. A one-letter scheme is a Windows drive, and gives `None`.
pub(crate) fn split_scheme(text: &str) -> Option<(&str, &str)> {
    let is_scheme = |scheme: &str| scheme.len() > 1 && scheme.chars().all(|c| c.is_ascii_alphanumeric());
    text.split_once("://").filter(|(scheme, _)| is_scheme(scheme))
}

fn has_signed_query(path: &str) -> bool {
    let query = path.split_once('?').map_or("", |(_, query)| query).to_ascii_lowercase();
    query.contains("signature=") || query.contains("sig=")
}

impl Url {
    pub fn parse(scheme: &str, rest: &str) -> Result<Self> {
        let Some(service) = Service::of(scheme) else {
            refuse!(
                "{scheme}:// addresses are not supported. Give a path, or s3://, gs://, az:// or https://"
            );
        };
        let mut secrets = StorageOptions::default();
        let mut rest = rest;
        if service == Service::Web {
            rest = rest.split_once('#').map_or(rest, |(before, _)| before);
            if let Some((before, query)) = rest.split_once('?') {
                secrets.set(Key::Query, query);
                rest = before;
            }
        }
        let (mut host, path) = rest.split_once('/').unwrap_or((rest, ""));
        if let Some((login, after)) = host.rsplit_once('@').filter(|_| service == Service::Web) {
            let login = BASE64_STANDARD.encode(Vec::from_iter(percent_decode_str(login)));
            secrets.set(Key::Authorization, format!("Basic {login}"));
            host = after;
        }
        let origin = format!("{}://{host}", scheme.to_ascii_lowercase());
        match service {
            Service::Web if !is_server_url(&origin) => {
                refuse!("the {scheme}:// address has no valid host and port. Check it")
            }
            Service::Web => {}
            // The invalid name may contain a key, so the message doesn't repeat it.
            _ if !is_plain_name(host) => refuse!(
                "the {scheme}:// address doesn't begin with a bucket name. Write it as \
                 {scheme}://bucket/path, and give keys and endpoint in storage_options"
            ),
            _ if has_signed_query(path) => {
                refuse!(
                    origin,
                    "a signed query works only with https://. Remove the query, or give the https:// address"
                )
            }
            _ => {}
        }
        let mut text = origin.clone();
        for part in path.split('/').filter(|part| !["", "."].contains(part)) {
            if part == ".." || part.contains(|c: char| c.is_ascii_control()) {
                refuse!(
                    origin,
                    "the path {path:?} contains \"..\" or a control character. Give the path without them"
                );
            }
            text.extend(["/", part]);
        }
        Ok(Self { service, origin, text, secrets })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(text: &str) -> Result<Url> {
        split_scheme(text).map(|(scheme, rest)| Url::parse(scheme, rest)).unwrap()
    }

    #[test]
    fn a_url_is_spelt_one_way_and_without_secrets() {
        assert_eq!(parse("S3://bucket//a b/./c?#/").unwrap().text, "s3://bucket/a b/c?#");
        let url = parse("https://me:p%40ss@host:81/a%20b/?sig=hush#top").unwrap();
        assert_eq!((&*url.origin, &*url.text), ("https://host:81", "https://host:81/a%20b"));
        assert_eq!(url.secrets.get(Key::Query), Some("sig=hush"));
        assert_eq!(url.secrets.get(Key::Authorization), Some("Basic bWU6cEBzcw=="));
        for bad in [
            "s3://key:hush@bucket/a",
            "s3://k:hu/sh@b",
            "s3://",
            "s3://b/a?X-Amz-Signature=hush",
            "s3://b/../c",
            "http://a:hush",
            "ftp://a:hush@b",
        ] {
            assert!(!parse(bad).err().unwrap().to_string().contains("hu"), "{bad}");
        }
    }
}
