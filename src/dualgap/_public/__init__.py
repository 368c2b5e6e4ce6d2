"""What keeps a public class's name the same in pickles, wherever its source moves."""
