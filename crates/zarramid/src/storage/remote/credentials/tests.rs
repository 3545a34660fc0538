use std::path::{Path, PathBuf};

use super::{Environment, complete};
use crate::base::Result;
use crate::storage::remote::options::StorageOptions;
use crate::storage::remote::service::Service;

type Pairs<'a> = &'a [(&'a str, &'a str)];

/// Environment variables and files, by name.
impl Environment for Pairs<'_> {
    fn variable(&self, name: &str) -> Option<String> {
        self.iter().find(|(own, _)| *own == name).map(|(_, value)| value.to_string())
    }

    fn home(&self) -> Option<PathBuf> {
        Some("~".into())
    }

    fn text(&self, path: &Path) -> Result<Option<String>> {
        Ok(self.variable(&path.to_string_lossy().replace('\\', "/")))
    }
}

fn resolve(service: Service, given: Pairs, environment: Pairs) -> String {
    let options =
        StorageOptions::new(given.iter().copied()).and_then(|given| complete(service, &given, &environment));
    options.map_or_else(
        |error| error.to_string(),
        |options| Vec::from_iter(options.iter().map(|(key, value)| format!("{key}={value}"))).join(" "),
    )
}

const VARIABLES: Pairs =
    &[("AWS_ACCESS_KEY_ID", "env"), ("AWS_SECRET_ACCESS_KEY", "env!"), ("AWS_SESSION_TOKEN", "env?")];
const FILES: Pairs = &[
    (
        "~/.aws/credentials",
        "\u{feff}[default]\r\naws_access_key_id = home\r\n# note\r\nAWS_SECRET_ACCESS_KEY=home=\r\n\
         [lab] ; ours\n  aws_access_key_id: lab\n  aws_secret_access_key = lab!  # new\n",
    ),
    (
        "~/.aws/config",
        "[profile lab]\ns3 =\n  endpoint_url = https://lab\n  region = inner\nregion = eu-1\n\
         [profile \"my work\"]\nsso_session = a\nservices = ours\nendpoint_url = https://other\n\
         [services ours]\nsts =\n  endpoint_url = https://sts\ns3 =\n  endpoint_url = https://work\n",
    ),
];

#[test]
fn options_come_before_variables_and_those_before_profiles() {
    let all = &[VARIABLES, FILES].concat();
    let s3 = |given, environment| resolve(Service::S3, given, environment);
    assert_eq!(s3(&[("key", "own"), ("secret", "own!")], all), "access_key_id=own secret_access_key=own!");
    assert_eq!(s3(&[("anon", "True")], all), "anonymous=true");
    assert_eq!(s3(&[], all), "access_key_id=env secret_access_key=env! session_token=env?");
    assert_eq!(s3(&[], FILES), "access_key_id=home secret_access_key=home= profile=default");
    assert_eq!(s3(&[("profile", "my work")], all), "endpoint=https://work profile=my work");
    let lab = "endpoint=https://lab region=eu-1 access_key_id=lab secret_access_key=lab! profile=lab";
    assert_eq!(s3(&[("profile", "lab")], all), lab);
    assert_eq!(s3(&[], &[FILES, &[("AWS_PROFILE", "lab")]].concat()), lab);
}

#[test]
fn the_metadata_address_needs_consent() {
    let account: Pairs = &[("AZURE_STORAGE_ACCOUNT", "lab"), ("AWS_ENDPOINT_URL", "http://127.0.0.1:1")];
    for service in [Service::S3, Service::Google, Service::Azure] {
        for given in [&[][..], &[("anonymous", "false")], &[("instance_credentials", "false")]] {
            assert!(resolve(service, given, account).starts_with("there are no credentials"));
        }
        assert!(
            resolve(service, &[("instance_credentials", "1")], account)
                .ends_with("instance_credentials=true")
        );
    }
}

#[test]
fn half_a_way_to_sign_in_is_refused() {
    let cases: [(Service, Pairs, Pairs, &str); 8] = [
        (Service::S3, &[("key", "own")], VARIABLES, "goes with secret_access_key"),
        (Service::S3, &[("token", "own")], VARIABLES, "goes with access_key_id"),
        (Service::S3, &[("role_arn", "arn:a")], VARIABLES, "goes with web_identity_token_file"),
        (Service::S3, &[], &VARIABLES[..1], "AWS_SECRET_ACCESS_KEY is not"),
        (Service::S3, &[("anon", "1"), ("key", "a"), ("secret", "b")], &[], "two ways"),
        (Service::S3, &[("profile", "typo")], VARIABLES, "no profile \"typo\""),
        (Service::S3, &[], &[("AWS_ENDPOINT_URL", "host:9000")], "in AWS_ENDPOINT_URL: "),
        (Service::Azure, &[("account_name", "a"), ("client_id", "b")], &[], "goes with client_secret"),
    ];
    for (service, given, environment, expected) in cases {
        assert!(
            resolve(service, given, environment).contains(expected),
            "{}",
            resolve(service, given, environment)
        );
    }
}

#[test]
fn google_and_azure_have_their_usual_places() {
    let file = "~/.config/gcloud/application_default_credentials.json";
    assert_eq!(
        resolve(Service::Google, &[], &[(file, "{}")]).replace('\\', "/"),
        format!("service_account={file}")
    );
    let named: Pairs = &[(file, "{}"), ("GOOGLE_APPLICATION_CREDENTIALS", "key.json")];
    assert_eq!(resolve(Service::Google, &[], named), "service_account=key.json");
    let azure: Pairs = &[("AZURE_STORAGE_ACCOUNT", "lab"), ("AZURE_STORAGE_KEY", "a2V5")];
    assert_eq!(resolve(Service::Azure, &[], azure), "account_name=lab account_key=a2V5");
    assert_eq!(resolve(Service::Azure, &[("sas_token", "sig=1")], azure), "account_name=lab sas_token=sig=1");
}
