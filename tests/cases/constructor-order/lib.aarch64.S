	.section .init, "ax"
	bl from_init
	.section .note.GNU-stack, ""
