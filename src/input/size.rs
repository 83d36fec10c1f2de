//! The size of a disk, as Kubernetes writes it.

const UNITS: [(&str, u64); 4] =
    [("Mi", 1 << 20), ("Gi", 1 << 30), ("M", 1_000_000), ("G", 1_000_000_000)];

/// Reads a size, in bytes. The lower limit leaves room for a file system's own tables.
pub(crate) fn size(text: &str) -> Result<u64, String> {
    let bytes = UNITS.iter().find_map(|(unit, bytes)| {
        Some(text.strip_suffix(unit)?.trim_end().parse::<f64>().ok()? * *bytes as f64)
    });
    match bytes.map(|bytes| bytes as u64) {
        Some(bytes) if (64 << 20..=256 << 30).contains(&bytes) => Ok(bytes),
        Some(_) => Err("a disk has from 64Mi to 256Gi".into()),
        None => Err("write a number and a unit, such as 512Mi or 4Gi".into()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_size_needs_a_unit_and_stays_within_the_limits() {
        let sizes = ["4Gi", "1.5 Gi", "500M"].map(|text| size(text).unwrap());
        assert_eq!(sizes, [4 << 30, 3 << 29, 500_000_000]);
        for wrong in ["4", "4GB", "4gi", "0Gi", "-1Gi", "1Mi", "1e9Gi", "NaNGi", "infGi", "Gi"] {
            assert!(size(wrong).is_err(), "{wrong}");
        }
    }
}
