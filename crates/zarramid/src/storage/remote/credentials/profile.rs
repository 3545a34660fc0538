//! The profiles in `~/.aws/credentials` and `~/.aws/config`.

use std::collections::HashMap;

/// The settings of one profile, by their names in lower case.
pub(super) type Profile = HashMap<String, String>;

/// Parses the section `[name]` or `[profile name]`. Returns `None` if `text` has no such section.
pub(super) fn parse(text: &str, name: &str) -> Option<Profile> {
    let (mut profile, mut is_inside, mut outer) = (None::<Profile>, false, None);
    for line in text.trim_start_matches('\u{feff}').split(['\n', '\r']) {
        let (depth, line) = (line.len() - line.trim_start().len(), line.trim());
        if let Some((title, _)) = line.strip_prefix('[').and_then(|rest| rest.split_once(']')) {
            let title = title.trim().strip_prefix("profile ").unwrap_or(title);
            (is_inside, outer) = (title.trim().trim_matches(['"', '\'']) == name, None);
            profile = profile.or(is_inside.then(Profile::new));
            continue;
        }
        let setting = line.split_once(['=', ':']).filter(|_| is_inside && !line.starts_with(['#', ';']));
        let (Some((key, value)), Some(profile)) = (setting, &mut profile) else { continue };
        let key = key.trim().to_ascii_lowercase();
        let value =
            [" #", " ;", "\t#"].iter().fold(value, |value, mark| value.split(mark).next().unwrap_or(""));
        // A setting without a value opens an indented block of nested settings.
        let key = match &outer {
            Some((block, block_depth)) if depth > *block_depth => format!("{block}.{key}"),
            _ => {
                outer = value.trim().is_empty().then(|| (key.clone(), depth));
                key
            }
        };
        profile.extend(Some((key, value.trim().to_owned())).filter(|(_, value)| !value.is_empty()));
    }
    profile
}
