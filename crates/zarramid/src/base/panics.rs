//! Turns a panic in another crate's parser into an error about the file that caused it.

use std::cell::Cell;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Once;

thread_local! {
    static IS_CATCHING: Cell<bool> = const { Cell::new(false) };
}

/// Runs `parse`, and returns the problem if it panics. The panic is not printed.
pub(crate) fn catch_panic<T>(parse: impl FnOnce() -> T) -> Result<T, String> {
    static QUIET_HOOK: Once = Once::new();
    QUIET_HOOK.call_once(|| {
        let report = panic::take_hook();
        panic::set_hook(Box::new(move |info| {
            if !IS_CATCHING.get() {
                report(info);
            }
        }));
    });
    let was_catching = IS_CATCHING.replace(true);
    let outcome = panic::catch_unwind(AssertUnwindSafe(parse));
    IS_CATCHING.set(was_catching);
    outcome.map_err(|_| "it holds values that can't be right".into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_panic_becomes_a_problem() {
        assert_eq!(catch_panic(|| 3), Ok(3));
        assert!(catch_panic(|| Vec::<u8>::new()[0]).is_err());
        assert!(!IS_CATCHING.get());
    }
}
