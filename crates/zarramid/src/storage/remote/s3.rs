//! Connects to an S3 server.

use std::sync::Arc;

use object_store::aws::{AmazonS3, AmazonS3Builder, AmazonS3ConfigKey, AwsCredential, AwsCredentialProvider};
use object_store::client::{HttpClient, HttpConnector};
use object_store::{ClientOptions, Result, StaticCredentialProvider};

use super::credentials::ProfileCredentials;
use super::options::{Key, StorageOptions};
use super::signer::Signer;
use super::transport::Connector;

/// The variables that tell an AWS container where to fetch its credentials.
const CONTAINER_VARIABLES: [&str; 3] = [
    "AWS_CONTAINER_CREDENTIALS_RELATIVE_URI",
    "AWS_CONTAINER_CREDENTIALS_FULL_URI",
    "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE",
];

/// Lets two stores share their sockets.
#[derive(Debug)]
struct SharedClient(HttpClient);

impl HttpConnector for SharedClient {
    fn connect(&self, _: &ClientOptions) -> Result<HttpClient> {
        Ok(self.0.clone())
    }
}

/// Completes `builder`, which has all `options` applied. The first store deletes files singly, and the second in bulk.
pub(super) fn connect(
    mut builder: AmazonS3Builder,
    options: &StorageOptions,
    client: &ClientOptions,
    connector: Connector,
) -> Result<[AmazonS3; 2]> {
    let profile = ProfileCredentials::of(options, client).map(Arc::new);
    let credentials: AwsCredentialProvider = match &profile {
        Some(profile) => profile.clone(),
        None if options.has(Key::AccessKeyId) || options.flag(Key::Anonymous) == Some(true) => {
            let [key_id, secret_key, token] = [Key::AccessKeyId, Key::SecretAccessKey, Key::SessionToken]
                .map(|key| options.get(key).map(String::from));
            let (key_id, secret_key) = (key_id.unwrap_or_default(), secret_key.unwrap_or_default());
            Arc::new(StaticCredentialProvider::new(AwsCredential { key_id, secret_key, token }))
        }
        // A web identity, or the machine's own if the options ask for that.
        None => {
            let sts =
                ["AWS_ENDPOINT_URL_STS", "AWS_ENDPOINT_URL"].iter().find_map(|name| std::env::var(name).ok());
            if let Some(endpoint) = sts {
                builder = builder.with_config(AmazonS3ConfigKey::StsEndpoint, endpoint);
            }
            for name in CONTAINER_VARIABLES {
                if let Ok(value) = std::env::var(name) {
                    builder = builder.with_config(name.to_ascii_lowercase().parse()?, value);
                }
            }
            builder.clone().with_http_connector(connector.clone()).build()?.credentials().clone()
        }
    };
    let signer = Signer::new(credentials.clone(), profile, options.region());
    // Reading the system's certificates takes as long as a round trip.
    let is_plain = options.get(Key::Endpoint).is_some_and(|endpoint| endpoint.starts_with("http://"));
    let client = client.clone().with_no_system_certificates(is_plain);
    let http = Connector { signer: Some(signer.into()), ..connector }.connect(&client)?;
    let builder = builder.with_credentials(credentials).with_http_connector(SharedClient(http));
    Ok([builder.clone().with_disable_bulk_delete(true).build()?, builder.build()?])
}
