"""Every kernel, written with acl.ckw. Nothing here touches OpenCL: operators and layouts in, source out."""
