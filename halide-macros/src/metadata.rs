//! The constants by which a pipeline describes itself.

use crate::tokens_of;
use halide_manifest::Signature;
use halide_manifest::{Argument, Code, Reflection, Slot};
use proc_macro2::TokenStream;
use quote::quote;
use syn::ext::IdentExt;

pub fn constants(signature: &Signature, code: Option<&Code>, runtime: &TokenStream) -> TokenStream {
    let instances = instances(signature, code, runtime);
    quote! {
        /// Describes the pipeline's arguments. For a generic one, it is the first of `INSTANCES`.
        pub const METADATA: #runtime::Metadata = self::INSTANCES[0];

        /// Describes each instance of the pipeline. The last generic parameter changes fastest.
        pub #instances
    }
}

/// The constants of a `#[kernel]` function. `signature` is that of its launch.
pub fn kernel_constants(
    signature: &Signature,
    code: Option<&Code>,
    runtime: &TokenStream,
) -> TokenStream {
    let name = signature.name.unraw().to_string();
    let instances = instances(signature, code, runtime);
    let Reflection {
        ordinal,
        signature,
        inputs,
        outputs,
        gathered,
        uniforms,
        uniform_bytes,
        ..
    } = code
        .and_then(|code| code.reflection.clone())
        .unwrap_or_default();
    let slot = |slot: &Slot| {
        let name = &slot.name;
        let scalar = tokens_of(&slot.scalar.to_uppercase().replace("BOOL", "Bool"));
        let [components, dimensions, offset] =
            [slot.components, slot.dimensions, slot.offset].map(|count| count as usize);
        quote!(#runtime::KernelSlot { name: #name, scalar: #runtime::ScalarType::#scalar, components: #components, dimensions: #dimensions, offset: #offset })
    };
    let [inputs, outputs, gathered, uniforms] =
        [&inputs, &outputs, &gathered, &uniforms].map(|slots| slots.iter().map(slot));
    quote! {
        /// Describes the kernel.
        pub const METADATA: #runtime::KernelMetadata = #runtime::KernelMetadata {
            name: #name,
            ordinal: #ordinal,
            signature: #signature,
            inputs: &[#(#inputs),*],
            outputs: &[#(#outputs),*],
            gathered: &[#(#gathered),*],
            uniforms: &[#(#uniforms),*],
            uniform_bytes: #uniform_bytes as usize,
        };
        #instances
    }
}

fn instances(signature: &Signature, code: Option<&Code>, runtime: &TokenStream) -> TokenStream {
    let name = signature.name.unraw().to_string();
    let schedules: Vec<_> = signature
        .schedules
        .iter()
        .map(|name| name.unraw().to_string())
        .collect();
    let instances = (0..signature.instances.len()).map(|place| {
        let instance = code.and_then(|code| code.instances.get(place));
        let arguments = instance.iter().flat_map(|instance| &instance.arguments);
        let arguments = arguments.map(|argument| describe(argument, runtime));
        quote!(#runtime::Metadata { name: #name, arguments: &[#(#arguments),*], schedules: &[#(#schedules),*] })
    });
    quote!(const INSTANCES: &[#runtime::Metadata] = &[#(#instances),*];)
}

fn describe(argument: &Argument, runtime: &TokenStream) -> TokenStream {
    let value = |text: &String| {
        let variant = tokens_of(text);
        quote!(#runtime::ScalarValue::#variant)
    };
    let optional = |value: Option<TokenStream>| match value {
        Some(value) => quote!(::core::option::Option::Some(#value)),
        None => quote!(::core::option::Option::None),
    };
    let [min, max] =
        [&argument.min, &argument.max].map(|limit| optional(limit.as_ref().map(value)));
    let default = optional(argument.default.as_ref().map(|values| {
        let values = values.iter().map(value);
        quote!(&[#(#values),*])
    }));
    let result = optional(argument.result.as_ref().map(|kind| {
        let kind = tokens_of(kind);
        quote!(#runtime::ResultKind::#kind)
    }));
    let variants = argument.variants.iter();
    let variants = variants.map(|(name, value)| quote!((#name, #value)));
    let name = &argument.name;
    let kind = tokens_of(&argument.kind);
    let scalar = tokens_of(&argument.scalar);
    let (components, dimensions) = (argument.components as usize, argument.dimensions as usize);
    quote!(#runtime::ArgumentMetadata {
        name: #name,
        kind: #runtime::ArgumentKind::#kind,
        scalar: #runtime::ScalarType::#scalar,
        components: #components,
        dimensions: #dimensions,
        min: #min,
        max: #max,
        default: #default,
        result: #result,
        variants: &[#(#variants),*],
    })
}
