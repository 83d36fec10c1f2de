//! Every secret that this process has seen. None is forgotten, because a log may hold a password
//! that has been replaced since.

use std::sync::{LazyLock, Mutex, MutexGuard, PoisonError};

use crate::model::text::Redactor;

/// The redactor that all outputs share.
pub fn known() -> MutexGuard<'static, Redactor> {
    static KNOWN: LazyLock<Mutex<Redactor>> = LazyLock::new(Mutex::default);
    KNOWN.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Takes the known secrets out of text.
pub fn clear(text: &str) -> String {
    known().clear(text)
}
