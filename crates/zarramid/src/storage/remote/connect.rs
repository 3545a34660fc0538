//! Builds an `object_store` client from resolved options.

use std::sync::Arc;
use std::time::Duration;

use object_store::aws::AmazonS3Builder;
use object_store::azure::MicrosoftAzureBuilder;
use object_store::gcp::{GcpCredential, GoogleCloudStorageBuilder};
use object_store::http::HttpBuilder;
use object_store::list::PaginatedListStore;
use object_store::{
    BackoffConfig, Certificate, ClientOptions, Error, HeaderMap, ObjectStore, Result, RetryConfig,
    StaticCredentialProvider,
};

use super::options::{Key, StorageOptions};
use super::s3;
use super::service::Service;
use super::transport::{Connector, MAX_BACKOFF, RETRY_TIMEOUT};

const RETRIES: u16 = 30;

pub(super) struct Connection {
    pub objects: Arc<dyn ObjectStore>,
    /// `None` for a web server.
    pub lister: Option<Arc<dyn PaginatedListStore>>,
    /// A client that deletes many objects in one request, if the service has such a request.
    pub bulk_deleter: Option<Arc<dyn ObjectStore>>,
}

pub(super) fn connect(service: Service, origin: &str, options: &StorageOptions) -> Result<Connection> {
    let bucket = origin.rsplit('/').next().unwrap_or_default();
    // Fails only if the program has installed another provider, such as a post-quantum one.
    #[allow(deprecated)]
    let _ = rustls::crypto::ring::default_provider().install_default();
    let (timeout, client) = (options.timeout(), client_options(options)?);
    let connector = Connector { timeout, decodes_gzip: service == Service::Web, signer: None };
    let server = options.get(Key::Endpoint).unwrap_or(origin);
    if options.flag(Key::AllowHttp) == Some(false) && server.starts_with("http://") {
        return Err(config_error(format!("{server} is not encrypted, and allow_http is false")));
    }
    let mut options = options.clone();
    if options.flag(Key::VirtualHosted) == Some(true) && options.has(Key::Endpoint) {
        options.set(Key::Endpoint, virtual_hosted_endpoint(bucket, server)?);
    }
    let retry = RetryConfig {
        backoff: BackoffConfig {
            init_backoff: Duration::from_millis(50),
            max_backoff: MAX_BACKOFF,
            base: 3.0,
        },
        max_retries: options.number(Key::Retries).unwrap_or(RETRIES).into(),
        retry_timeout: RETRY_TIMEOUT.max(3 * timeout),
    };
    let settings = options.iter().filter_map(|(key, value)| Some((object_store_name(service, key)?, value)));

    // The builders have these methods in common, but no trait.
    macro_rules! configured {
        ($builder:expr) => {{
            let mut builder = $builder.with_client_options(client.clone()).with_retry(retry);
            for (name, value) in settings {
                builder = builder.with_config(name.parse()?, value);
            }
            builder
        }};
    }
    Ok(match service {
        Service::S3 => {
            let builder = configured!(AmazonS3Builder::new().with_bucket_name(bucket));
            let [single, bulk] = s3::connect(builder, &options, &client, connector)?.map(Arc::new);
            Connection { objects: single.clone(), lister: Some(single), bulk_deleter: Some(bulk) }
        }
        Service::Google => {
            let mut builder = GoogleCloudStorageBuilder::new().with_bucket_name(bucket);
            if options.flag(Key::Anonymous) == Some(true) {
                // Some Google requests fetch a token even when signing is off.
                let none = GcpCredential { bearer: String::new() };
                builder = builder.with_credentials(Arc::new(StaticCredentialProvider::new(none)));
            }
            let store = Arc::new(configured!(builder).with_http_connector(connector).build()?);
            Connection { objects: store.clone(), lister: Some(store), bulk_deleter: None }
        }
        Service::Azure => {
            let builder = configured!(MicrosoftAzureBuilder::new().with_container_name(bucket));
            let store = Arc::new(builder.with_http_connector(connector).build()?);
            Connection { objects: store.clone(), lister: Some(store.clone()), bulk_deleter: Some(store) }
        }
        Service::Web => {
            let url = options.get(Key::Query).map_or(origin.into(), |query| format!("{origin}?{query}"));
            let builder = HttpBuilder::new().with_url(url).with_client_options(client).with_retry(retry);
            let objects = Arc::new(builder.with_http_connector(connector).build()?);
            Connection { objects, lister: None, bulk_deleter: None }
        }
    })
}

fn config_error(problem: String) -> Error {
    Error::Generic { store: "the client", source: problem.into() }
}

/// Adds the bucket to the endpoint's host name, as `object_store` expects for virtual-hosted requests.
fn virtual_hosted_endpoint(bucket: &str, endpoint: &str) -> Result<String> {
    let (scheme, host) = endpoint.split_once("://").unwrap_or_default();
    if reqwest::Url::parse(endpoint).is_ok_and(|url| url.domain().is_none()) {
        return Err(config_error(format!(
            "{} needs an endpoint with a name, not an IP address",
            Key::VirtualHosted
        )));
    }
    let host = host.strip_prefix(&format!("{bucket}.")).unwrap_or(host);
    Ok(format!("{scheme}://{bucket}.{host}"))
}

fn client_options(options: &StorageOptions) -> Result<ClientOptions> {
    let mut client = ClientOptions::new()
        .with_user_agent(http::HeaderValue::from_static(concat!("zarramid/", env!("CARGO_PKG_VERSION"))))
        .with_allow_http(options.flag(Key::AllowHttp).unwrap_or(true))
        .with_timeout_disabled()
        .with_connect_timeout(Duration::from_secs(15));
    if let Some(authorization) = options.get(Key::Authorization) {
        let value = authorization
            .parse()
            .map_err(|_| config_error("authorization is not a valid HTTP header value".into()))?;
        client = client.with_default_headers(HeaderMap::from_iter([(http::header::AUTHORIZATION, value)]));
    }
    if let Some(file) = options.get(Key::CaBundle) {
        let bundle =
            std::fs::read(file).map_err(|cause| config_error(format!("ca_bundle {file}: {cause}")))?;
        client = Certificate::from_pem_bundle(&bundle)?
            .into_iter()
            .fold(client, ClientOptions::with_root_certificate);
    }
    Ok(client)
}

/// Returns `object_store`'s name for an option, or `None` if the option is not passed through.
fn object_store_name(service: Service, key: Key) -> Option<String> {
    Some(match key {
        Key::Endpoint if service == Service::Google => "base_url".into(),
        Key::ServiceAccount => "application_credentials".into(),
        Key::Anonymous if service != Service::Web => "skip_signature".into(),
        Key::RequesterPays => "request_payer".into(),
        Key::Profile | Key::InstanceCredentials | Key::ConditionalWrites | Key::Anonymous => return None,
        Key::Authorization | Key::Query | Key::AllowHttp | Key::CaBundle | Key::Timeout | Key::Retries => {
            return None;
        }
        _ => key.to_string(),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_virtual_host_has_the_bucket_once() {
        for endpoint in ["https://s3.example.org:9", "https://scans.s3.example.org:9"] {
            assert_eq!(virtual_hosted_endpoint("scans", endpoint).unwrap(), "https://scans.s3.example.org:9");
        }
    }
}
