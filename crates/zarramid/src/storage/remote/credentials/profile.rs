//! The profiles in `~/.aws/config` and `~/.aws/credentials`, read with the AWS SDK.

use std::path::PathBuf;

use aws_runtime::env_config::file::{EnvConfigFileKind, EnvConfigFiles};
use aws_runtime::env_config::property::PropertiesKey;
use aws_runtime::env_config::section::EnvConfigSections;

use super::environment::Environment;
use crate::base::{Error, Result, refuse};
use crate::storage::remote::failure::root_cause;

/// The settings that show that a profile has keys, or a way to get them.
const SIGN_IN_SETTINGS: [&str; 5] =
    ["aws_access_key_id", "role_arn", "sso_session", "sso_start_url", "credential_process"];

/// One profile, which need not exist, and the files that it is in.
pub(super) struct AwsProfile {
    pub name: String,
    pub files: EnvConfigFiles,
    sections: EnvConfigSections,
    /// The lines of both files, in their strict form.
    text: String,
}

impl AwsProfile {
    pub fn read(name: &str, environment: &dyn Environment) -> Result<Self> {
        let (mut files, mut all) = (EnvConfigFiles::builder(), String::new());
        for (kind, variable, file) in [
            (EnvConfigFileKind::Config, "AWS_CONFIG_FILE", "config"),
            (EnvConfigFileKind::Credentials, "AWS_SHARED_CREDENTIALS_FILE", "credentials"),
        ] {
            let usual = || Some(environment.home()?.join(".aws").join(file));
            let expanded = |path: String| match path.strip_prefix("~/").zip(environment.home()) {
                Some((rest, home)) => home.join(rest),
                None => PathBuf::from(path),
            };
            let path = environment.variable(variable).map(expanded).or_else(usual);
            let text = path.map(|path| environment.text(&path)).transpose()?.flatten();
            let text = strict_form(&text.unwrap_or_default(), file == "config");
            all.extend([&text, "\n"]);
            files = files.with_contents(kind, text);
        }
        let (name, files, (disk, variables)) = (strict_name(name), files.build(), Default::default());
        let sections = pollster::block_on(aws_config::profile::load(
            &disk,
            &variables,
            &files,
            Some(name.clone().into()),
        ))
        .map_err(|error| {
            Error::invalid(format!("~/.aws can't be read: {}. Correct it", root_cause(&error)))
        })?;
        Ok(Self { name, files, sections, text: all })
    }

    pub fn exists(&self) -> bool {
        self.sections.get_profile(&self.name).is_some()
    }

    pub fn signs_in(&self) -> bool {
        SIGN_IN_SETTINGS.iter().any(|name| self.get(name).is_some())
    }

    pub fn get(&self, name: &str) -> Option<String> {
        self.sections.get(name).map(String::from)
    }

    /// Fails for settings that the SDK can't follow, and would report as something else.
    pub fn check_supported(&self) -> Result<()> {
        let name = &self.name;
        if self.get("mfa_serial").is_some() && self.get("role_arn").is_some() {
            refuse!(
                "the profile {name:?} asks for an MFA code, which zarramid can't enter. Export its keys first, with \
                 `aws configure export-credentials --format env`"
            );
        }
        // The SDK finds the token by the session's name, which `strict_name` has had to change.
        if self.get("sso_session").is_some_and(|session| session.contains('%')) {
            refuse!(
                "the sso_session of the profile {name:?} has a space or a special letter in its name. Rename it in \
                 ~/.aws/config, and sign in again"
            );
        }
        Ok(())
    }

    /// Returns the endpoint for S3 in the section `[services name]`. A mistake there would send requests elsewhere.
    fn services_endpoint(&self, name: &str) -> Result<Option<String>> {
        let mut lines = self.text.lines().skip_while(|line| *line != format!("[services {name}]"));
        if lines.next().is_none() {
            refuse!(
                "the profile {:?} names the section [services {name}], which ~/.aws/config lacks. Add it",
                self.name
            );
        }
        if lines.take_while(|line| !line.starts_with('[')).any(|line| line.starts_with("endpoint_url")) {
            refuse!(
                "in [services {name}] of ~/.aws/config, endpoint_url belongs to no service. Indent it below `s3 =`"
            );
        }
        let key = PropertiesKey::builder().section_key("services").section_name(name);
        let key = key.property_name("s3").sub_property_name("endpoint_url").build();
        Ok(key.ok().and_then(|key| self.sections.other_sections().get(&key).cloned()))
    }

    /// Returns the most specific endpoint: that of the `services` section, of the `s3` block, or of the profile.
    pub fn s3_endpoint(&self) -> Result<Option<String>> {
        let in_services =
            self.get("services").map(|name| self.services_endpoint(&name)).transpose()?.flatten();
        let in_block = || {
            self.get("s3")?
                .lines()
                .find_map(|line| Some(line.trim().strip_prefix("endpoint_url = ")?.to_owned()))
        };
        Ok(in_services.or_else(in_block).or_else(|| self.get("endpoint_url")))
    }
}

/// Spells a section's name with the characters that the SDK allows.
fn strict_name(name: &str) -> String {
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || "_-/.%@:+".contains(c);
    let escaped = |c: char| if is_allowed(c) { c.into() } else { format!("%{:x}", u32::from(c)) };
    name.trim().trim_matches(['"', '\'']).chars().map(escaped).collect()
}

/// Rewrites a file for the SDK, which rejects the indented settings, colons and quoted names that the `aws` command accepts.
fn strict_form(text: &str, is_config: bool) -> String {
    let (mut lines, mut block) = (Vec::new(), None);
    for line in text.trim_start_matches('\u{feff}').split(['\n', '\r']) {
        let (depth, line) = (line.len() - line.trim_start().len(), line.trim());
        if let Some((title, _)) = line.strip_prefix('[').and_then(|rest| rest.split_once(']')) {
            let typed = title
                .trim()
                .split_once(' ')
                .filter(|(it, _)| ["profile", "services", "sso-session"].contains(it));
            let (kind, name) = typed.unwrap_or(("profile", title));
            let name = strict_name(name);
            lines.push(if is_config { format!("[{kind} {name}]") } else { format!("[{name}]") });
            block = None;
            continue;
        }
        let setting =
            line.split_once(['=', ':']).filter(|_| !lines.is_empty() && !line.starts_with(['#', ';']));
        let Some((key, value)) = setting.filter(|(key, _)| !key.trim().is_empty()) else { continue };
        let value =
            [" #", " ;", "\t#"].iter().fold(value, |value, mark| value.split(mark).next().unwrap_or(""));
        let (key, value) = (key.trim().to_ascii_lowercase(), value.trim());
        match &mut block {
            // A setting without a value opens a block of more deeply indented settings.
            Some((opening, outer)) if depth > *outer => {
                lines.extend(Option::take(opening));
                lines.push(format!("  {key} = {value}"));
            }
            _ if value.is_empty() => block = Some((Some(format!("{key} =")), depth)),
            _ => {
                let is_name = ["source_profile", "services", "sso_session"].contains(&key.as_str());
                lines.push(format!("{key} = {}", if is_name { strict_name(value) } else { value.into() }));
                block = None;
            }
        }
    }
    lines.join("\n")
}
