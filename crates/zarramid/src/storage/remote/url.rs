//! The URLs of buckets and web servers.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use percent_encoding::percent_decode_str;

use super::options::{Key, StorageOptions};
use super::service::{Service, is_plain_name, is_server};
use crate::base::{Result, refuse};

/// A URL, taken apart.
pub(crate) struct Url {
    pub(super) service: Service,
    /// The scheme, and the bucket or host.
    pub(super) origin: String,
    /// All of it but its secrets.
    pub text: String,
    /// Its password and query.
    pub(super) secrets: StorageOptions,
}

/// The scheme of what is written as a URL, and the rest. One letter is a Windows drive.
pub(crate) fn split_scheme(text: &str) -> Option<(&str, &str)> {
    let is_scheme = |scheme: &str| scheme.len() > 1 && scheme.chars().all(|c| c.is_ascii_alphanumeric());
    text.split_once("://").filter(|(scheme, _)| is_scheme(scheme))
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
            Service::Web if !is_server(&origin) => {
                refuse!("the {scheme}:// address has no valid host and port. Check it")
            }
            Service::Web => {}
            // What stands there may be a key, so it is not repeated.
            _ if !is_plain_name(host) => refuse!(
                "the {scheme}:// address doesn't begin with a bucket's name. Write it as {scheme}://bucket/path, \
                 and give keys and endpoint in storage_options"
            ),
            _ if ["signature=", "sig="].iter().any(|it| {
                path.split_once('?').is_some_and(|(_, query)| query.to_ascii_lowercase().contains(it))
            }) =>
            {
                refuse!(origin, "a signed query goes only with https://. Leave it out, or give that address")
            }
            _ => {}
        }
        let mut text = origin.clone();
        for part in path.split('/').filter(|part| !["", "."].contains(part)) {
            if part == ".." || part.contains(|c: char| c.is_ascii_control()) {
                refuse!(origin, "the path {path:?} has \"..\" or a control character. Spell it out");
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
