//! The host's limits on inotify, which all of kind's nodes share.

/// What kind's documentation asks for on a cluster with several nodes.
const LEAST: [(&str, u64); 2] = [("max_user_instances", 512), ("max_user_watches", 524_288)];

/// A sentence for each limit that is too low, with its fix.
pub fn shortfalls() -> Vec<String> {
    shortfalls_of(|name| {
        std::fs::read_to_string(format!("/proc/sys/fs/inotify/{name}")).ok()?.trim().parse().ok()
    })
}

fn shortfalls_of(limit: impl Fn(&str) -> Option<u64>) -> Vec<String> {
    let low = LEAST.iter().filter_map(|&(name, least)| {
        let limit = limit(name).filter(|limit| *limit < least)?;
        Some(format!(
            "{name} is {limit}; if pods fail with \"too many open files\", run `sysctl fs.inotify.{name}={least}`"
        ))
    });
    low.collect()
}

#[cfg(test)]
mod tests {
    use super::shortfalls_of;

    #[test]
    fn only_a_limit_that_is_too_low_is_named() {
        let [only] = &shortfalls_of(|_| Some(512))[..] else { panic!() };
        assert!(only.ends_with("`sysctl fs.inotify.max_user_watches=524288`"));
        assert!(shortfalls_of(|_| None).is_empty());
    }
}
