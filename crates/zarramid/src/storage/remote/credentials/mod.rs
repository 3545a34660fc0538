//! Which credentials, endpoint and region to use. It is a pure function, and never makes a request.

mod profile;
#[cfg(test)]
mod tests;

use std::path::{Path, PathBuf};

use super::options::{Key, StorageOptions};
use super::service::Service;
use crate::base::{Error, Result, refuse};
use crate::storage::local::present;
use profile::Profile;

const OTHER_WAYS: &str =
    "Or set anonymous for public data, or instance_credentials on a machine in that cloud";

/// Each way to sign in: the options that it needs, and their environment variables.
type Way = &'static [(Key, &'static [&'static str])];

const AWS_KEYS: Way =
    &[(Key::AccessKeyId, &["AWS_ACCESS_KEY_ID"]), (Key::SecretAccessKey, &["AWS_SECRET_ACCESS_KEY"])];
const AWS_WAYS: &[Way] = &[
    AWS_KEYS,
    &[(Key::WebIdentityTokenFile, &["AWS_WEB_IDENTITY_TOKEN_FILE"]), (Key::RoleArn, &["AWS_ROLE_ARN"])],
];
const GOOGLE_WAYS: &[Way] = &[
    &[(Key::ServiceAccount, &["GOOGLE_APPLICATION_CREDENTIALS", "GOOGLE_SERVICE_ACCOUNT"])],
    &[(Key::BearerToken, &["GOOGLE_OAUTH_ACCESS_TOKEN"])],
];
const AZURE_WAYS: &[Way] = &[
    &[(Key::AccountKey, &["AZURE_STORAGE_ACCOUNT_KEY", "AZURE_STORAGE_KEY"])],
    &[(Key::SasToken, &["AZURE_STORAGE_SAS_TOKEN"])],
    &[(Key::BearerToken, &["AZURE_STORAGE_TOKEN"])],
    &[
        (Key::ClientSecret, &["AZURE_CLIENT_SECRET"]),
        (Key::ClientId, &["AZURE_CLIENT_ID"]),
        (Key::TenantId, &["AZURE_TENANT_ID"]),
    ],
];

/// Where settings are looked for, besides the options.
pub(super) trait Surroundings {
    fn variable(&self, name: &str) -> Option<String>;

    fn home(&self) -> Option<PathBuf>;

    /// The text of a file, if it is there.
    fn text(&self, path: &Path) -> Result<Option<String>>;
}

/// Those of this process.
pub(super) struct Actual;

impl Surroundings for Actual {
    fn variable(&self, name: &str) -> Option<String> {
        std::env::var(name).ok().filter(|value| !value.trim().is_empty())
    }

    fn home(&self) -> Option<PathBuf> {
        std::env::home_dir()
    }

    fn text(&self, path: &Path) -> Result<Option<String>> {
        let bytes = present(std::fs::read(path));
        let bytes = bytes.map_err(|cause| Error::io(path.display(), "read it", cause))?;
        // PowerShell writes UTF-16, with a mark that says so.
        Ok(bytes.map(|bytes| encoding_rs::UTF_8.decode(&bytes).0.into_owned()))
    }
}

/// `given` with all that the surroundings add. It has one way to sign in, unless it is `Anonymous` or has
/// `InstanceCredentials`; so no client ever falls back on the cloud's metadata address unasked.
pub(super) fn complete(
    service: Service,
    given: &StorageOptions,
    surroundings: &dyn Surroundings,
) -> Result<StorageOptions> {
    let mut search = Search { options: given.clone(), surroundings };
    let (is_signed_in, remedy) = match service {
        Service::Web => (search.is_decided(&[&[(Key::Authorization, &[])]]).map(|_| true)?, ""),
        Service::S3 => (
            search.amazon()?,
            "Give access_key_id and secret_access_key in storage_options, set AWS_ACCESS_KEY_ID and \
             AWS_SECRET_ACCESS_KEY, or make a profile in ~/.aws",
        ),
        Service::Google => (
            search.google()?,
            "Give service_account in storage_options, set GOOGLE_APPLICATION_CREDENTIALS, or run \
             `gcloud auth application-default login`",
        ),
        Service::Azure => (
            search.azure()?,
            "Give account_key or sas_token in storage_options, or set AZURE_STORAGE_ACCOUNT_KEY",
        ),
    };
    if !is_signed_in && given.flag(Key::InstanceCredentials) != Some(true) {
        refuse!("there are no credentials for it. {remedy}. {OTHER_WAYS}");
    }
    Ok(search.options)
}

struct Search<'a> {
    options: StorageOptions,
    surroundings: &'a dyn Surroundings,
}

impl Search<'_> {
    fn amazon(&mut self) -> Result<bool> {
        let named = self.options.get(Key::Profile).map(String::from);
        let wanted = named.clone().or_else(|| self.surroundings.variable("AWS_PROFILE"));
        let name = wanted.as_deref().unwrap_or("default");
        let profile = self.profile(name)?;
        let is_missing = wanted.is_some() && profile.is_none();
        let profile = profile.unwrap_or_default();
        let setting = |names: &[&str]| names.iter().find_map(|name| profile.get(*name).cloned());

        self.fill(Key::Endpoint, &["AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL", "AWS_ENDPOINT"])?;
        self.default(Key::Endpoint, setting(&["s3.endpoint_url", "endpoint_url"]), "~/.aws")?;
        self.fill(Key::Region, &["AWS_REGION", "AWS_DEFAULT_REGION"])?;
        self.default(Key::Region, setting(&["region"]), "~/.aws")?;
        self.fill(Key::CaBundle, &["AWS_CA_BUNDLE"])?;
        self.default(Key::CaBundle, setting(&["ca_bundle"]), "~/.aws")?;

        if self.options.has(Key::KmsKeyId)
            && !self.options.get(Key::Encryption).is_some_and(|it| it.contains("kms"))
        {
            refuse!("sse_kms_key_id goes with server_side_encryption=aws:kms. Give that too");
        }
        if self.options.has(Key::SessionToken) && !self.options.has(Key::AccessKeyId) {
            refuse!("session_token goes with access_key_id and secret_access_key. Give those too");
        }
        if !(is_missing && named.is_some()) && self.is_decided(AWS_WAYS)? {
            return Ok(true);
        }
        if named.is_none() && self.take_from_variables(AWS_WAYS)? {
            return self.fill(Key::SessionToken, &["AWS_SESSION_TOKEN"]).map(|()| true);
        }
        if is_missing {
            refuse!("there is no profile {name:?} in ~/.aws/credentials or ~/.aws/config. Check its name");
        }
        let is_indirect =
            ["role_arn", "sso_session", "sso_start_url"].iter().any(|it| profile.contains_key(*it));
        let keys = setting(&["aws_access_key_id"]).zip(setting(&["aws_secret_access_key"]));
        let Some((id, secret)) = keys.filter(|_| !profile.contains_key("role_arn")) else {
            if is_indirect || profile.contains_key("credential_process") {
                refuse!(
                    "the profile {name:?} gets its keys from a role, a sign-on or a program, which is not supported. \
                     Put them in the environment, with `aws configure export-credentials --format env`"
                );
            }
            return Ok(false);
        };
        self.default(Key::AccessKeyId, Some(id), "~/.aws")?;
        self.default(Key::SecretAccessKey, Some(secret), "~/.aws")?;
        self.default(Key::SessionToken, setting(&["aws_session_token"]), "~/.aws").map(|()| true)
    }

    /// What the two files say of a profile. The credentials file wins.
    fn profile(&self, name: &str) -> Result<Option<Profile>> {
        let mut merged = None::<Profile>;
        for (variable, file) in
            [("AWS_CONFIG_FILE", "config"), ("AWS_SHARED_CREDENTIALS_FILE", "credentials")]
        {
            let usual = || Some(self.surroundings.home()?.join(".aws").join(file));
            let path = self.surroundings.variable(variable).map(PathBuf::from).or_else(usual);
            let text = path.map(|path| self.surroundings.text(&path)).transpose()?.flatten();
            if let Some(profile) = text.and_then(|text| profile::parse(&text, name)) {
                merged.get_or_insert_default().extend(profile);
            }
        }
        Ok(merged)
    }

    fn google(&mut self) -> Result<bool> {
        if self.is_decided(GOOGLE_WAYS)? || self.take_from_variables(GOOGLE_WAYS)? {
            return Ok(true);
        }
        let settings = self.surroundings.variable("APPDATA").map(PathBuf::from);
        let settings = settings.or_else(|| Some(self.surroundings.home()?.join(".config")));
        let Some(file) = settings.map(|it| it.join("gcloud/application_default_credentials.json")) else {
            return Ok(false);
        };
        let found = self.surroundings.text(&file)?.map(|_| file.display().to_string());
        self.default(Key::ServiceAccount, found, "gcloud").map(|()| self.options.has(Key::ServiceAccount))
    }

    fn azure(&mut self) -> Result<bool> {
        self.fill(Key::AccountName, &["AZURE_STORAGE_ACCOUNT_NAME", "AZURE_STORAGE_ACCOUNT"])?;
        self.fill(Key::Endpoint, &["AZURE_STORAGE_ENDPOINT"])?;
        if !self.options.has(Key::AccountName) {
            refuse!("its storage account is not known. Give account_name, or set AZURE_STORAGE_ACCOUNT_NAME");
        }
        Ok(self.is_decided(AZURE_WAYS)? || self.take_from_variables(AZURE_WAYS)?)
    }

    /// Whether the options themselves say how to sign in.
    fn is_decided(&self, ways: &[Way]) -> Result<bool> {
        let is_anonymous = self.options.flag(Key::Anonymous) == Some(true);
        let mut given = Vec::from_iter(is_anonymous.then_some(Key::Anonymous));
        for way in ways {
            let (present, absent): (Vec<_>, Vec<_>) =
                way.iter().map(|&(key, _)| key).partition(|&key| self.options.has(key));
            if let (Some(present), Some(absent)) = (present.first(), absent.first()) {
                refuse!("the storage option {present} goes with {absent}. Give that too");
            }
            given.extend(present.first());
        }
        if let [first, second, ..] = given[..] {
            refuse!("the storage options {first} and {second} are two ways to sign in. Give only one");
        }
        Ok(!given.is_empty())
    }

    /// Takes the first of `ways` that the environment has.
    fn take_from_variables(&mut self, ways: &[Way]) -> Result<bool> {
        let is_set = |names: &[&str]| names.iter().any(|name| self.surroundings.variable(name).is_some());
        let Some(way) = ways.iter().find(|way| is_set(way[0].1)) else { return Ok(false) };
        if let Some((_, missing)) = way.iter().find(|(_, names)| !is_set(names)) {
            refuse!("{} is set, but {} is not. Set both, or neither", way[0].1[0], missing[0]);
        }
        way.iter().try_for_each(|(key, names)| self.fill(*key, names)).map(|()| true)
    }

    fn fill(&mut self, key: Key, variables: &[&str]) -> Result<()> {
        variables.iter().try_for_each(|name| self.default(key, self.surroundings.variable(name), name))
    }

    fn default(&mut self, key: Key, value: Option<String>, origin: &str) -> Result<()> {
        if let Some(value) = value.filter(|_| !self.options.has(key)) {
            self.options
                .set(key, key.checked(&value).map_err(|error| error.context(format_args!("in {origin}")))?);
        }
        Ok(())
    }
}
