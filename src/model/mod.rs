//! The history of a run, and the judges that turn it into verdicts. It imports no other top-level module.

pub mod checks;
pub mod history;
pub mod judge;
pub mod text;
