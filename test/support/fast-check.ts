import fc from "fast-check";

// One commit gets one result. Other seeds try other inputs.
fc.configureGlobal({ seed: Number(process.env.PROPERTY_SEED ?? 1) });

export default fc;
