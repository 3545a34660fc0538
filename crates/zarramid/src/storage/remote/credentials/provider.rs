//! Gets the keys of an AWS profile through the SDK's chain, and renews them before they expire.

use std::error::Error;
use std::time::{Duration, Instant, SystemTime};
use std::{fmt, sync::Arc};

use async_trait::async_trait;
use aws_config::Region;
use aws_config::profile::ProfileFileCredentialsProvider;
use aws_config::provider_config::ProviderConfig;
use aws_credential_types::credential_fn::provide_credentials_fn;
use aws_credential_types::provider::ProvideCredentials;
use aws_credential_types::provider::error::CredentialsError;
use aws_smithy_runtime_api::client::http::{
    HttpConnector as SdkConnector, HttpConnectorFuture, SharedHttpConnector, http_client_fn,
};
use aws_smithy_runtime_api::client::orchestrator::{HttpRequest, HttpResponse};
use aws_smithy_runtime_api::client::result::ConnectorError;
use aws_smithy_types::body::SdkBody;
use object_store::aws::AwsCredential;
use object_store::client::{HttpClient, HttpConnector, ReqwestConnector};
use object_store::{ClientOptions, CredentialProvider};
use tokio::sync::Mutex;

use super::environment::ProcessEnvironment;
use super::profile::AwsProfile;
use crate::storage::remote::failure::{RequestFailure, causes};
use crate::storage::remote::options::{Key, StorageOptions};

/// Keys are renewed this long before they expire, or halfway there if they last less than twice as long.
const RENEWAL_MARGIN: Duration = Duration::from_secs(300);
/// The least time between two attempts to get keys, each of which may run a program.
const MIN_INTERVAL: Duration = Duration::from_secs(1);

const UNAVAILABLE: &str = "the sign-in service answers";

type BoxError = Box<dyn Error + Send + Sync>;

pub(crate) struct ProfileCredentials {
    options: StorageOptions,
    client_options: ClientOptions,
    state: Mutex<KeyState>,
}

#[derive(Default)]
struct KeyState {
    /// The last keys, with the times at which they are renewed and expire.
    keys: Option<(Arc<AwsCredential>, Option<[SystemTime; 2]>)>,
    /// When the last attempt ended, and why it failed.
    attempt: Option<(Instant, Option<RequestFailure>)>,
    are_refused: bool,
}

impl ProfileCredentials {
    /// Returns a provider if the completed `options` sign in with a profile.
    pub fn of(options: &StorageOptions, client_options: &ClientOptions) -> Option<Self> {
        let (options, client_options) = (options.clone(), client_options.clone());
        options.has(Key::Profile).then(|| Self { options, client_options, state: Mutex::default() })
    }

    /// Has the keys fetched again, since the server has refused them. A tool may have put new ones in the files.
    pub async fn expire(&self) {
        self.state.lock().await.are_refused = true;
    }

    async fn fetch(&self) -> Result<(AwsCredential, Option<SystemTime>), BoxError> {
        let profile =
            AwsProfile::read(self.options.get(Key::Profile).unwrap_or_default(), &ProcessEnvironment)?;
        let (client_options, timeout) = (self.client_options.clone(), self.options.timeout());
        let connector = SharedHttpConnector::new(SdkTransport(client_options.with_timeout(timeout)));
        let region = Region::new(self.options.region().to_owned());
        let config = ProviderConfig::without_region()
            .with_region(Some(region))
            .with_http_client(http_client_fn(move |_, _| connector.clone()));
        let mut chain = ProfileFileCredentialsProvider::builder()
            .configure(&config)
            .profile_files(profile.files)
            .profile_name(profile.name);
        if self.options.flag(Key::InstanceCredentials) != Some(true) {
            let problem =
                "it uses the machine's own identity, which needs the storage option instance_credentials";
            let refuse =
                provide_credentials_fn(move || async move { Err(CredentialsError::provider_error(problem)) });
            chain = chain
                .with_custom_provider("Ec2InstanceMetadata", refuse)
                .with_custom_provider("EcsContainer", refuse);
        }
        let keys = chain.build().provide_credentials().await?;
        let [key_id, secret_key] = [keys.access_key_id(), keys.secret_access_key()].map(String::from);
        let token = keys.session_token().map(String::from);
        if [&key_id, &secret_key].into_iter().chain(&token).any(|it| http::HeaderValue::from_str(it).is_err())
        {
            return Err("a key is not one line of text".into());
        }
        Ok((AwsCredential { key_id, secret_key, token }, keys.expiry()))
    }

    fn failure(&self, error: &(dyn Error + 'static)) -> RequestFailure {
        let causes = Vec::from_iter(causes(error).map(ToString::to_string));
        let cause = causes[causes.len().saturating_sub(2)..].join(": ").replace('\n', " ");
        let name = self.options.get(Key::Profile).unwrap_or_default();
        let problem =
            format!("the profile {name:?} gives no keys: {:.400}", cause.trim_end_matches(['.', ' ']));
        let remedy = match causes.iter().any(|cause| cause.to_ascii_lowercase().contains("sso")) {
            true => "Sign in again with `aws sso login`, or check the profile",
            false => "Check the profile in ~/.aws",
        };
        let is_transient = cause.contains(UNAVAILABLE);
        let mut failure =
            RequestFailure::new(None, problem, if is_transient { "Try again later" } else { remedy });
        failure.is_transient = is_transient;
        failure
    }
}

#[async_trait]
impl CredentialProvider for ProfileCredentials {
    type Credential = AwsCredential;

    async fn get_credential(&self) -> object_store::Result<Arc<AwsCredential>> {
        let (state, now) = (&mut *self.state.lock().await, SystemTime::now());
        let is_due =
            state.keys.as_ref().is_none_or(|(_, times)| times.is_some_and(|[renewal, _]| renewal <= now));
        if (is_due || state.are_refused)
            && state.attempt.as_ref().is_none_or(|(end, _)| end.elapsed() > MIN_INTERVAL)
        {
            let fetched = self.fetch().await.map(|(keys, expiry)| {
                let margin = |expiry: SystemTime| {
                    RENEWAL_MARGIN.min(expiry.duration_since(now).unwrap_or_default() / 2)
                };
                state.keys = Some((keys.into(), expiry.map(|expiry| [expiry - margin(expiry), expiry])));
            });
            state.attempt = Some((Instant::now(), fetched.err().map(|error| self.failure(&*error))));
            state.are_refused = false;
        }
        // If a renewal fails, the old keys serve until they expire.
        match (&state.keys, state.attempt.as_ref().and_then(|(_, failure)| failure.as_ref())) {
            (Some((keys, times)), failure)
                if failure.is_none() || times.is_none_or(|[_, expiry]| now < expiry) =>
            {
                Ok(keys.clone())
            }
            (_, failure) => {
                let failure = failure.expect("an attempt gives keys or a failure").clone();
                Err(object_store::Error::Generic { store: "S3", source: failure.into() })
            }
        }
    }
}

impl fmt::Debug for ProfileCredentials {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ProfileCredentials").finish_non_exhaustive()
    }
}

/// Sends the SDK's requests with the HTTP client that the rest of zarramid uses.
#[derive(Debug)]
struct SdkTransport(ClientOptions);

async fn send(
    client: object_store::Result<HttpClient>,
    request: HttpRequest,
) -> Result<HttpResponse, BoxError> {
    let request = request.try_into_http1x()?.map(|body| body.bytes().unwrap_or_default().to_vec().into());
    let (head, body) = client?.execute(request).await?.into_parts();
    if head.status.is_server_error() {
        return Err(format!("{UNAVAILABLE} {}", head.status).into());
    }
    Ok(http::Response::from_parts(head, SdkBody::from(body.bytes().await?)).try_into()?)
}

impl SdkConnector for SdkTransport {
    fn call(&self, request: HttpRequest) -> HttpConnectorFuture {
        let client = ReqwestConnector::default().connect(&self.0);
        HttpConnectorFuture::new(async { send(client, request).await.map_err(ConnectorError::io) })
    }
}
