//! The names and values of `storage_options`, and the services that each option applies to.

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::service::Service::{self, Azure, Google, S3, Web};
use super::service::{is_plain_name, is_server_url};
use crate::base::{Result, refuse};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[allow(clippy::enum_variant_names)]
pub(super) enum Key {
    Endpoint,
    Region,
    AccessKeyId,
    SecretAccessKey,
    SessionToken,
    Profile,
    RoleArn,
    WebIdentityTokenFile,
    VirtualHosted,
    RequesterPays,
    Encryption,
    KmsKeyId,
    ServiceAccount,
    BearerToken,
    AccountName,
    AccountKey,
    SasToken,
    TenantId,
    ClientId,
    ClientSecret,
    Authorization,
    Query,
    Anonymous,
    InstanceCredentials,
    ConditionalWrites,
    AllowHttp,
    CaBundle,
    Timeout,
    Retries,
}

#[derive(Clone, Copy, PartialEq)]
enum ValueKind {
    Flag,
    Number,
    Name,
    Server,
    Text,
    Secret,
    /// Anything, such as a file's path.
    Free,
}

/// An option's key, names (the canonical name, then aliases), kind of value and services.
type OptionSpec = (Key, &'static [&'static str], ValueKind, &'static [Service]);

const BUCKETS: &[Service] = &[S3, Google, Azure];
const ALL: &[Service] = &[S3, Google, Azure, Web];
const OPTION_SPECS: [OptionSpec; 29] = [
    (Key::Endpoint, &["endpoint", "endpoint_url"], ValueKind::Server, BUCKETS),
    (Key::Region, &["region", "region_name"], ValueKind::Name, &[S3]),
    (Key::AccessKeyId, &["access_key_id", "key"], ValueKind::Secret, &[S3]),
    (Key::SecretAccessKey, &["secret_access_key", "secret"], ValueKind::Secret, &[S3]),
    (Key::SessionToken, &["session_token", "token"], ValueKind::Secret, &[S3]),
    (Key::Profile, &["profile"], ValueKind::Free, &[S3]),
    (Key::RoleArn, &["role_arn"], ValueKind::Text, &[S3]),
    (Key::WebIdentityTokenFile, &["web_identity_token_file"], ValueKind::Free, &[S3]),
    (Key::VirtualHosted, &["virtual_hosted_style_request"], ValueKind::Flag, &[S3]),
    (Key::RequesterPays, &["requester_pays", "request_payer"], ValueKind::Flag, &[S3]),
    (Key::Encryption, &["server_side_encryption"], ValueKind::Text, &[S3]),
    (Key::KmsKeyId, &["sse_kms_key_id"], ValueKind::Text, &[S3]),
    (Key::ServiceAccount, &["service_account"], ValueKind::Free, &[Google]),
    (Key::BearerToken, &["bearer_token"], ValueKind::Secret, &[Google, Azure]),
    (Key::AccountName, &["account_name"], ValueKind::Name, &[Azure]),
    (Key::AccountKey, &["account_key"], ValueKind::Secret, &[Azure]),
    (Key::SasToken, &["sas_token"], ValueKind::Secret, &[Azure]),
    (Key::TenantId, &["tenant_id"], ValueKind::Name, &[Azure]),
    (Key::ClientId, &["client_id"], ValueKind::Name, &[Azure]),
    (Key::ClientSecret, &["client_secret"], ValueKind::Secret, &[Azure]),
    (Key::Authorization, &["authorization"], ValueKind::Secret, &[Web]),
    (Key::Query, &["query"], ValueKind::Secret, &[Web]),
    (Key::Anonymous, &["anonymous", "anon", "skip_signature"], ValueKind::Flag, ALL),
    (Key::InstanceCredentials, &["instance_credentials"], ValueKind::Flag, BUCKETS),
    (Key::ConditionalWrites, &["conditional_writes"], ValueKind::Flag, BUCKETS),
    (Key::AllowHttp, &["allow_http"], ValueKind::Flag, ALL),
    (Key::CaBundle, &["ca_bundle"], ValueKind::Free, ALL),
    (Key::Timeout, &["timeout"], ValueKind::Number, ALL),
    (Key::Retries, &["retries"], ValueKind::Number, ALL),
];

impl Key {
    fn entry(self) -> &'static OptionSpec {
        OPTION_SPECS.iter().find(|entry| entry.0 == self).expect("every key has an entry")
    }

    /// Validates and normalises `value`. The error doesn't repeat the value, which may be a secret.
    pub(super) fn parse_value(self, value: &str) -> Result<String> {
        let (kind, value) = (self.entry().2, value.trim());
        let wanted = match (kind, &*value.to_ascii_lowercase()) {
            (ValueKind::Flag, "true" | "1" | "yes") => return Ok("true".into()),
            (ValueKind::Flag, "false" | "0" | "no") => return Ok("false".into()),
            (ValueKind::Flag, _) => "true or false",
            (ValueKind::Number, _) if value.parse::<u16>().is_err() => "a whole number up to 65535",
            (ValueKind::Number, "0") if self == Self::Timeout => "at least 1",
            (ValueKind::Name, _) if !is_plain_name(value) => "a name of letters, digits and hyphens",
            (ValueKind::Server, _) if !is_server_url(value) => {
                "a URL such as https://host:9000, without keys"
            }
            _ if self == Self::Encryption && !["AES256", "aws:kms", "aws:kms:dsse"].contains(&value) => {
                "AES256, aws:kms or aws:kms:dsse"
            }
            (_, "") => "some text",
            (ValueKind::Text | ValueKind::Secret, _)
                if !value.bytes().all(|byte| (b' '..=b'~').contains(&byte)) =>
            {
                "one line of ASCII"
            }
            _ => return Ok(value.into()),
        };
        refuse!("the storage option {self} must be {wanted}. Correct it")
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.entry().1[0])
    }
}

/// The endpoint, credentials and other settings for a URL. `docs/reference/buckets.md` lists them.
#[derive(Clone, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct StorageOptions(BTreeMap<Key, String>);

impl StorageOptions {
    /// Parses pairs of name and value. Fails on an unknown name, or on two values for one option.
    pub fn new(pairs: impl IntoIterator<Item = (impl AsRef<str>, impl AsRef<str>)>) -> Result<Self> {
        let mut options = Self::default();
        for (name, value) in pairs {
            let name = name.as_ref();
            let plain = name.strip_prefix("aws_").unwrap_or(name);
            let Some(&(key, ..)) = OPTION_SPECS.iter().find(|entry| entry.1.contains(&plain)) else {
                let known = OPTION_SPECS.map(|entry| entry.1[0]).join(", ");
                // Repeat only what looks like a name, in case a secret was given in its place.
                let is_name = name.chars().all(|c| c.is_ascii_lowercase() || "_-".contains(c));
                let name = if is_name { format!("{name:?}") } else { "of that name".into() };
                refuse!("there is no storage option {name}. Use one of {known}");
            };
            let value = key.parse_value(value.as_ref())?;
            if options.0.insert(key, value.clone()).is_some_and(|other| other != value) {
                refuse!("the storage option {key} is given twice, with different values. Give it once");
            }
        }
        Ok(options)
    }

    /// Checks that each option applies to at least one of the URL `schemes`.
    pub(crate) fn check_applicable(&self, schemes: &[&str]) -> Result<()> {
        let services = Vec::from_iter(schemes.iter().filter_map(|scheme| Service::of(scheme)));
        let is_unused = |key: &&Key| !key.entry().3.iter().any(|service| services.contains(service));
        match (self.0.keys().find(is_unused), schemes) {
            (None, _) => Ok(()),
            (Some(_), []) => refuse!("storage options are for URLs, but no URL was given. Leave them out"),
            (Some(key), [scheme, ..]) => {
                refuse!("the storage option {key} does not apply to {scheme}:// addresses. Leave it out")
            }
        }
    }

    /// Returns the options that apply to `service`.
    pub(super) fn for_service(&self, service: Service) -> Self {
        Self(self.0.clone().into_iter().filter(|(key, _)| key.entry().3.contains(&service)).collect())
    }

    pub(super) fn get(&self, key: Key) -> Option<&str> {
        self.0.get(&key).map(String::as_str)
    }

    /// Whether a URL names the same file under both sets of options.
    pub(crate) fn has_same_server(&self, other: &Self) -> bool {
        [Key::Endpoint, Key::AccountName].iter().all(|&key| self.get(key) == other.get(key))
    }

    pub(super) fn has(&self, key: Key) -> bool {
        self.0.contains_key(&key)
    }

    pub(super) fn flag(&self, key: Key) -> Option<bool> {
        self.get(key).map(|value| value == "true")
    }

    pub(super) fn number(&self, key: Key) -> Option<u16> {
        self.get(key)?.parse().ok()
    }

    /// Returns how long to wait for a silent server.
    pub(super) fn timeout(&self) -> Duration {
        Duration::from_secs(self.number(Key::Timeout).unwrap_or(60).into())
    }

    pub(super) fn region(&self) -> &str {
        self.get(Key::Region).unwrap_or("us-east-1")
    }

    pub(super) fn set(&mut self, key: Key, value: impl Into<String>) {
        self.0.insert(key, value.into());
    }

    pub(super) fn remove(&mut self, key: Key) -> Option<String> {
        self.0.remove(&key)
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = (Key, &str)> {
        self.0.iter().map(|(key, value)| (*key, value.as_str()))
    }

    /// Masks the secrets in `text`, since servers sometimes echo them.
    pub(super) fn scrub(&self, text: String) -> String {
        let secrets = self.iter().filter(|(key, _)| key.entry().2 == ValueKind::Secret);
        let parts = secrets.flat_map(|(_, secret)| std::iter::once(secret).chain(secret.split(['&', ' '])));
        parts.filter(|part| part.len() > 5).fold(text, |text, secret| text.replace(secret, "***"))
    }
}

/// Shows only the names, since values may be secret.
impl fmt::Debug for StorageOptions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.0.keys()).finish()
    }
}
