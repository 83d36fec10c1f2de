//! Durations as people write them.

use std::time::Duration;

const LONGEST: Duration = Duration::from_secs(24 * 60 * 60);

/// Reads a duration of up to a day. The limit also catches `5M`, which humantime reads as months.
pub(crate) fn duration(text: &str) -> Result<Duration, String> {
    match humantime::parse_duration(text) {
        Ok(duration) if duration <= LONGEST && !text.contains('M') => Ok(duration),
        Ok(_) if text.contains('M') => Err(format!(
            "`{text}` counts months, as a capital M does; for minutes write `{}`",
            text.to_lowercase()
        )),
        Ok(_) => Err(format!("`{text}` is longer than the limit of 24h")),
        Err(_) => Err(format!(
            "`{text}` is not a duration; write a number and a unit, such as 500ms, 1.5s or 2m"
        )),
    }
}

/// Reads a duration of at least 1 ms.
pub(crate) fn positive_duration(text: &str) -> Result<Duration, String> {
    match duration(text)? {
        duration if duration.as_millis() == 0 => Err(format!("`{text}` must be at least 1ms")),
        duration => Ok(duration),
    }
}
