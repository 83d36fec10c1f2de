//! Kubernetes objects, cut down to the fields that placement depends on.
//!
//! These types are also the snapshot's allow-list: a field that is not declared here is never
//! read, so it can't be written to a snapshot.

/// Declares structs whose fields are all optional, as the API's are: `null` and a missing field
/// both read as the default, and a default is not written.
macro_rules! shapes {
    ($($(#[$doc:meta])* struct $name:ident {
        $($(#[$attribute:meta])* $field:ident: $type:ty,)*
    })*) => {$(
        $(#[$doc])*
        #[derive(Clone, Debug, Default, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
        #[serde(default, rename_all = "camelCase", expecting = "a mapping")]
        pub struct $name {$(
            $(#[$attribute])*
            #[serde(deserialize_with = "super::or_default")]
            #[serde(skip_serializing_if = "super::is_default")]
            pub $field: $type,
        )*}
    )*};
}

mod container;
mod kinds;
mod meta;
mod pod;

mod webhook;

pub use crate::cluster::quantity::{Count, Quantity};
pub use crate::cluster::selector::Operator;
pub use container::*;
pub use kinds::*;
pub use meta::*;
pub use pod::*;
pub use webhook::*;

use serde::{Deserialize, Deserializer};

fn or_default<'de, D: Deserializer<'de>, T: Deserialize<'de> + Default>(
    from: D,
) -> Result<T, D::Error> {
    Ok(Option::deserialize(from)?.unwrap_or_default())
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
