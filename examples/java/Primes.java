import java.util.stream.LongStream;

/** Counts the primes below its argument. */
public class Primes {
    static boolean isPrime(long number) {
        return LongStream.rangeClosed(2, (long) Math.sqrt(number)).allMatch(d -> number % d != 0);
    }

    public static void main(String[] arguments) {
        long limit = Long.parseLong(arguments[0]);
        System.out.println(LongStream.range(2, limit).filter(Primes::isPrime).count());
    }
}
