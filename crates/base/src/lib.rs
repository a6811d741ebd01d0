//! What every crate shares: the error that reaches the user, and safe text.

mod error;
mod text;

pub use error::{Blame, Error};
pub use text::{count, printable, shell_words};

/// Locks a mutex even if a holder panicked: one broken task must not stop faults from being cleared.
pub fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
