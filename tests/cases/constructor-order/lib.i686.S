	.section .init, "ax"
	call from_init
	.section .note.GNU-stack, ""
