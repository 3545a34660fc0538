//! Resolves the credentials, endpoint and region from options, variables and files. Sends no request.

mod environment;
mod profile;
mod provider;
#[cfg(test)]
mod tests;

use std::path::PathBuf;

use super::options::{Key, StorageOptions};
use super::service::Service;
use crate::base::{Result, refuse};
use environment::Environment;
pub(super) use environment::ProcessEnvironment;
use profile::AwsProfile;
pub(super) use provider::ProfileCredentials;

const OTHER_REMEDIES: &str =
    "Or set anonymous for public data, or instance_credentials on a machine in that cloud";

/// An authentication method: the options that it needs, each with its environment variables.
type AuthMethod = &'static [(Key, &'static [&'static str])];

const AWS_KEYS: AuthMethod =
    &[(Key::AccessKeyId, &["AWS_ACCESS_KEY_ID"]), (Key::SecretAccessKey, &["AWS_SECRET_ACCESS_KEY"])];
const AWS_METHODS: &[AuthMethod] = &[
    AWS_KEYS,
    &[(Key::WebIdentityTokenFile, &["AWS_WEB_IDENTITY_TOKEN_FILE"]), (Key::RoleArn, &["AWS_ROLE_ARN"])],
];
const GOOGLE_METHODS: &[AuthMethod] = &[
    &[(Key::ServiceAccount, &["GOOGLE_APPLICATION_CREDENTIALS", "GOOGLE_SERVICE_ACCOUNT"])],
    &[(Key::BearerToken, &["GOOGLE_OAUTH_ACCESS_TOKEN"])],
];
const AZURE_METHODS: &[AuthMethod] = &[
    &[(Key::AccountKey, &["AZURE_STORAGE_ACCOUNT_KEY", "AZURE_STORAGE_KEY"])],
    &[(Key::SasToken, &["AZURE_STORAGE_SAS_TOKEN"])],
    &[(Key::BearerToken, &["AZURE_STORAGE_TOKEN"])],
    &[
        (Key::ClientSecret, &["AZURE_CLIENT_SECRET"]),
        (Key::ClientId, &["AZURE_CLIENT_ID"]),
        (Key::TenantId, &["AZURE_TENANT_ID"]),
    ],
];

/// Returns `given` plus the settings from the environment. The result has an authentication method unless it
/// sets `Anonymous` or `InstanceCredentials`, so no client falls back to the cloud's metadata address unless
/// the user asks for that. It has a `Profile` only if that is the method.
pub(super) fn complete(
    service: Service,
    given: &StorageOptions,
    environment: &dyn Environment,
) -> Result<StorageOptions> {
    let mut search = CredentialSearch { options: given.clone(), environment };
    let (has_credentials, remedy) = match service {
        Service::Web => (search.has_auth_method(&[&[(Key::Authorization, &[])]]).map(|_| true)?, ""),
        Service::S3 => (
            search.resolve_aws()?,
            "Give access_key_id and secret_access_key in storage_options, set AWS_ACCESS_KEY_ID and \
             AWS_SECRET_ACCESS_KEY, or make a profile in ~/.aws",
        ),
        Service::Google => (
            search.resolve_google()?,
            "Give service_account in storage_options, set GOOGLE_APPLICATION_CREDENTIALS, or run \
             `gcloud auth application-default login`",
        ),
        Service::Azure => (
            search.resolve_azure()?,
            "Give account_key or sas_token in storage_options, or set AZURE_STORAGE_ACCOUNT_KEY",
        ),
    };
    if !has_credentials && given.flag(Key::InstanceCredentials) != Some(true) {
        refuse!("there are no credentials for it. {remedy}. {OTHER_REMEDIES}");
    }
    Ok(search.options)
}

struct CredentialSearch<'a> {
    options: StorageOptions,
    environment: &'a dyn Environment,
}

impl CredentialSearch<'_> {
    fn resolve_aws(&mut self) -> Result<bool> {
        let named = self.options.remove(Key::Profile);
        let chosen =
            || ["AWS_PROFILE", "AWS_DEFAULT_PROFILE"].iter().find_map(|it| self.environment.variable(it));
        let wanted = named.clone().or_else(chosen);
        let name = wanted.as_deref().unwrap_or("default");
        let profile = AwsProfile::read(name, self.environment)?;
        let is_missing = wanted.is_some() && !profile.exists();

        self.set_from_variables(Key::Endpoint, &["AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL", "AWS_ENDPOINT"])?;
        if !self.options.has(Key::Endpoint) {
            self.set_default(Key::Endpoint, profile.s3_endpoint()?, "~/.aws")?;
        }
        self.set_from_variables(Key::Region, &["AWS_REGION", "AWS_DEFAULT_REGION"])?;
        self.set_default(Key::Region, profile.get("region"), "~/.aws")?;
        self.set_from_variables(Key::CaBundle, &["AWS_CA_BUNDLE"])?;
        self.set_default(Key::CaBundle, profile.get("ca_bundle"), "~/.aws")?;

        if self.options.has(Key::KmsKeyId)
            && !self.options.get(Key::Encryption).is_some_and(|it| it.contains("kms"))
        {
            refuse!("sse_kms_key_id goes with server_side_encryption=aws:kms. Give both");
        }
        if self.options.has(Key::SessionToken) && !self.options.has(Key::AccessKeyId) {
            refuse!("session_token goes with access_key_id and secret_access_key. Give all three");
        }
        if !(is_missing && named.is_some()) && self.has_auth_method(AWS_METHODS)? {
            return Ok(true);
        }
        if named.is_none() && self.auth_from_variables(AWS_METHODS)? {
            return self.set_from_variables(Key::SessionToken, &["AWS_SESSION_TOKEN"]).map(|()| true);
        }
        if is_missing {
            refuse!("there is no profile {name:?} in ~/.aws/credentials or ~/.aws/config. Check its name");
        }
        if !profile.signs_in() {
            if named.is_some() && self.options.flag(Key::InstanceCredentials) != Some(true) {
                refuse!("the profile {name:?} has no keys. Add them to it in ~/.aws, or leave profile out");
            }
            return Ok(false);
        }
        profile.check_supported()?;
        self.options.set(Key::Profile, name);
        // The keys themselves come from `ProfileCredentials`. These tell clients apart, and are masked in messages.
        self.set_default(Key::AccessKeyId, profile.get("aws_access_key_id"), "~/.aws")?;
        self.set_default(Key::SecretAccessKey, profile.get("aws_secret_access_key"), "~/.aws")?;
        self.set_default(Key::SessionToken, profile.get("aws_session_token"), "~/.aws").map(|()| true)
    }

    fn resolve_google(&mut self) -> Result<bool> {
        if self.has_auth_method(GOOGLE_METHODS)? || self.auth_from_variables(GOOGLE_METHODS)? {
            return Ok(true);
        }
        let settings = self.environment.variable("APPDATA").map(PathBuf::from);
        let settings = settings.or_else(|| Some(self.environment.home()?.join(".config")));
        let Some(file) = settings.map(|it| it.join("gcloud/application_default_credentials.json")) else {
            return Ok(false);
        };
        let found = self.environment.text(&file)?.map(|_| file.display().to_string());
        self.set_default(Key::ServiceAccount, found, "gcloud").map(|()| self.options.has(Key::ServiceAccount))
    }

    fn resolve_azure(&mut self) -> Result<bool> {
        self.set_from_variables(Key::AccountName, &["AZURE_STORAGE_ACCOUNT_NAME", "AZURE_STORAGE_ACCOUNT"])?;
        self.set_from_variables(Key::Endpoint, &["AZURE_STORAGE_ENDPOINT"])?;
        if !self.options.has(Key::AccountName) {
            refuse!(
                "the Azure storage account is missing. Give account_name, or set AZURE_STORAGE_ACCOUNT_NAME"
            );
        }
        Ok(self.has_auth_method(AZURE_METHODS)? || self.auth_from_variables(AZURE_METHODS)?)
    }

    /// Whether the options select an authentication method. Fails if they give part of one, or two.
    fn has_auth_method(&self, methods: &[AuthMethod]) -> Result<bool> {
        let is_anonymous = self.options.flag(Key::Anonymous) == Some(true);
        let mut given = Vec::from_iter(is_anonymous.then_some(Key::Anonymous));
        for method in methods {
            let (set, absent): (Vec<_>, Vec<_>) =
                method.iter().map(|&(key, _)| key).partition(|&key| self.options.has(key));
            if let (Some(set), Some(absent)) = (set.first(), absent.first()) {
                refuse!("the storage option {set} goes with {absent}. Give both");
            }
            given.extend(set.first());
        }
        if let [first, second, ..] = given[..] {
            refuse!("the storage options {first} and {second} are two ways to sign in. Give only one");
        }
        Ok(!given.is_empty())
    }

    /// Uses the first of `methods` whose variables are set, and returns whether there was one.
    fn auth_from_variables(&mut self, methods: &[AuthMethod]) -> Result<bool> {
        let is_set = |names: &[&str]| names.iter().any(|name| self.environment.variable(name).is_some());
        let Some(method) = methods.iter().find(|method| is_set(method[0].1)) else { return Ok(false) };
        if let Some((_, missing)) = method.iter().find(|(_, names)| !is_set(names)) {
            refuse!("{} is set, but {} is not. Set both, or neither", method[0].1[0], missing[0]);
        }
        method.iter().try_for_each(|(key, names)| self.set_from_variables(*key, names)).map(|()| true)
    }

    /// Sets `key` from the first of `variables` that is set, unless it has a value.
    fn set_from_variables(&mut self, key: Key, variables: &[&str]) -> Result<()> {
        variables.iter().try_for_each(|name| self.set_default(key, self.environment.variable(name), name))
    }

    fn set_default(&mut self, key: Key, value: Option<String>, origin: &str) -> Result<()> {
        if let Some(value) = value.filter(|_| !self.options.has(key)) {
            self.options.set(
                key,
                key.parse_value(&value).map_err(|error| error.context(format_args!("in {origin}")))?,
            );
        }
        Ok(())
    }
}
