//! Telling what may be a secret from its shape alone.

use std::sync::LazyLock;

use regex::Regex;

/// Whether a Helm value's key suggests a password or the like.
pub fn looks_secret(key: &str) -> bool {
    let key = key.to_lowercase();
    !key.contains(' ')
        && ["pass", "secret", "token", "cred", "apikey", "seed", "private"]
            .iter()
            .any(|word| key.contains(word))
        && !key.starts_with("--")
}

/// Leaves out each URL's user and password, and its query, which may be a signature.
pub fn without_logins(text: &str) -> String {
    static PARTS: LazyLock<[Regex; 2]> = LazyLock::new(|| {
        [r"://\S*@", r#"(://[^\s?]*)\?[^\s'"`]+"#]
            .map(|part| Regex::new(part).expect("it is valid"))
    });
    let [login, query] = &*PARTS;
    query.replace_all(&login.replace_all(text, "://…@"), "$1?…").into_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_url_keeps_only_its_host_and_path() {
        for (url, shown) in [
            ("see https://me:p@s/s@host/x now", "see https://…@host/x now"),
            ("'https://host/c.tgz?sig=abc'", "'https://host/c.tgz?…'"),
            ("http://host:80/x and me@example.org?", "http://host:80/x and me@example.org?"),
        ] {
            assert_eq!(without_logins(url), shown);
        }
    }
}
