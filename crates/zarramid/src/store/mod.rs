mod positioned;
pub(crate) use positioned::*;
