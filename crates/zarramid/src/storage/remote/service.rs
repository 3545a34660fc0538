//! The supported services, and checks of bucket names and server URLs.

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Service {
    S3,
    Google,
    Azure,
    Web,
}

pub(crate) fn is_known_scheme(scheme: &str) -> bool {
    Service::of(scheme).is_some()
}

impl Service {
    pub fn of(scheme: &str) -> Option<Self> {
        Some(match &*scheme.to_ascii_lowercase() {
            "s3" | "s3a" => Self::S3,
            "gs" | "gcs" => Self::Google,
            "az" | "azure" | "abfs" => Self::Azure,
            "http" | "https" => Self::Web,
            _ => return None,
        })
    }
}

/// Whether `name` can be used in a host name or a path without escaping.
pub(super) fn is_plain_name(name: &str) -> bool {
    name.starts_with(|c: char| c.is_ascii_alphanumeric() || c == '$')
        && name.chars().all(|c| c.is_ascii_alphanumeric() || "$._-".contains(c))
}

/// Whether `url` is a valid HTTP or HTTPS URL without a login, query or fragment.
pub(super) fn is_server_url(url: &str) -> bool {
    let is_valid =
        url.parse::<http::Uri>().is_ok() && reqwest::Url::parse(url).is_ok_and(|url| url.has_host());
    is_valid && ["http://", "https://"].iter().any(|it| url.starts_with(it)) && !url.contains(['@', '?', '#'])
}
