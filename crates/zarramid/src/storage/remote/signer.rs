//! Signs an S3 request again if its keys have expired, or its bucket is in another region.

use std::sync::Arc;

use http::{Uri, header};
use object_store::aws::{AwsAuthorizer, AwsCredentialProvider};
use object_store::client::HttpRequest;
use parking_lot::Mutex;

use super::credentials::ProfileCredentials;
use super::failure::{RequestFailure, root_cause};
use super::service::is_plain_name;

pub(super) const TOKEN_HEADER: &str = "x-amz-security-token";

/// Replaces the signatures that `object_store` makes, which it keeps for all attempts at a request.
pub(super) struct Signer {
    credentials: AwsCredentialProvider,
    profile: Option<Arc<ProfileCredentials>>,
    /// The region that `object_store` signs for.
    region: String,
    /// The region that the server has named for the bucket.
    actual_region: Mutex<Option<String>>,
}

impl std::fmt::Debug for Signer {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Signer").finish_non_exhaustive()
    }
}

impl Signer {
    pub fn new(
        credentials: AwsCredentialProvider,
        profile: Option<Arc<ProfileCredentials>>,
        region: &str,
    ) -> Self {
        Self { credentials, profile, region: region.into(), actual_region: Mutex::default() }
    }

    /// Gives `request` the bucket's region and the current keys, and returns whether that changed it.
    pub async fn update(&self, request: &mut HttpRequest) -> Result<bool, RequestFailure> {
        let region = self.actual_region.lock().clone().unwrap_or_else(|| self.region.clone());
        let moved = in_region(request.uri(), &self.region, &region);
        let has_moved = moved.map(|uri| *request.uri_mut() = uri).is_some();
        let text = |name: &str| request.headers().get(name).and_then(|value| value.to_str().ok());
        let Some(signature) = text(header::AUTHORIZATION.as_str()) else { return Ok(has_moved) };
        let failed = |error: object_store::Error| {
            let other = || RequestFailure::new(None, root_cause(&error).to_string(), "Check the credentials");
            RequestFailure::find_in(&error).cloned().unwrap_or_else(other)
        };
        let keys = self.credentials.get_credential().await.map_err(failed)?;
        if signature.contains(&format!("Credential={}/", keys.key_id))
            && signature.contains(&format!("/{region}/s3/"))
            && text(TOKEN_HEADER) == keys.token.as_deref()
        {
            return Ok(has_moved);
        }
        let digest = text("x-amz-content-sha256").and_then(|digest| hex::decode(digest).ok());
        request.headers_mut().remove(header::AUTHORIZATION);
        request.headers_mut().remove(TOKEN_HEADER);
        let authorizer = AwsAuthorizer::new(&keys, "s3", &region).with_sign_payload(digest.is_some());
        authorizer.try_authorize(request, digest.as_deref()).map(|()| true).map_err(failed)
    }

    /// Learns from `failure`, and returns whether `request` has been changed so that it is worth repeating.
    pub async fn correct(
        &self,
        request: &mut HttpRequest,
        failure: &RequestFailure,
    ) -> Result<bool, RequestFailure> {
        if let Some(region) =
            failure.region.as_ref().filter(|region| is_plain_name(region) && !region.contains('.'))
        {
            *self.actual_region.lock() = Some(region.clone());
        }

        let is_for_keys =
            failure.blames_keys() || failure.code.as_ref().is_none_or(|it| it == "SignatureDoesNotMatch");
        let is_refusal = failure.status.is_some_and(|status| matches!(status.as_u16(), 400 | 403));
        if let Some(profile) = self.profile.as_ref().filter(|_| is_refusal && is_for_keys) {
            profile.expire().await;
        }
        Ok((is_refusal || failure.region.is_some()) && self.update(request).await?)
    }
}

/// Returns `uri` with the host of the region `to`, if it has Amazon's host for the region `from`.
fn in_region(uri: &Uri, from: &str, to: &str) -> Option<Uri> {
    let bucket = uri.host().filter(|_| from != to)?.strip_suffix(&format!("s3.{from}.amazonaws.com"))?;
    let mut parts = uri.clone().into_parts();
    parts.authority = Some(format!("{bucket}s3.{to}.amazonaws.com").parse().ok()?);
    Uri::from_parts(parts).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_amazons_hosts_follow_the_region() {
        let moved =
            |uri: &str| in_region(&uri.parse().unwrap(), "us-east-1", "eu-west-2").map(|it| it.to_string());
        for prefix in ["https://", "https://scans."] {
            let [from, to] =
                ["us-east-1", "eu-west-2"].map(|region| format!("{prefix}s3.{region}.amazonaws.com/a?b"));
            assert_eq!(moved(&from), Some(to));
        }
        assert_eq!(moved("https://s3.us-east-1.example.org/a"), None);
    }
}
